//! Patterns for paths in a tree, written as in `.gitignore` and matched by `gix-glob`, a port of
//! git's own matcher. docs/configuration.md lists the deliberate differences from git.

use std::path::{Component, Path};

use gix_glob::wildmatch::Mode;
use serde::{Deserialize, Serialize};

/// `gix-glob` reports "no match" once it is 64 wildcards deep, which would protect nothing.
const MOST_STARS: usize = 60;
const EVERYTHING: &str = "**";

/// A path matches in any letter case, because some file systems ignore it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// In lower case, and relative to the root. The pattern matches if any of these does.
    globs: Vec<String>,
    /// Globs that are also tried with their letter case: without it, `[^a-z]` would miss `C`.
    cased: Vec<String>,
}

impl Pattern {
    /// Exactly this path from the root, whatever characters it holds.
    pub fn literal(path: &Path) -> Pattern {
        let glob = escaped(folded_path(path));
        let glob = if glob.is_empty() { EVERYTHING.into() } else { glob };
        Pattern { text: path.to_string_lossy().into_owned(), globs: vec![glob], cased: vec![] }
    }

    /// The pattern from the root that means what this one would in a `.gitignore` in `dir`. A bare
    /// name still matches anywhere.
    pub fn starting_at(&self, dir: &Path) -> Result<Pattern, String> {
        if dir.as_os_str().is_empty() || is_bare_name(&self.text) {
            return Ok(self.clone());
        }
        let rest = self.text.trim_start_matches("./").trim_start_matches('/');
        format!("/{}/{rest}", escaped(dir.to_string_lossy().into_owned())).try_into()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Git's pathspecs for the paths that the pattern covers.
    pub fn pathspecs(&self) -> Vec<String> {
        let folded = self.globs.iter().map(|glob| format!(":(glob,icase){glob}"));
        let specs = folded.chain(self.cased.iter().map(|glob| format!(":(glob){glob}")));
        specs.flat_map(|spec| [format!("{spec}/**"), spec]).collect()
    }

    /// Whether the pattern matches the path, or a directory that the path lies in.
    pub fn covers(&self, path: &Path) -> bool {
        let covers = |glob: &str, path: &str, mode| {
            let mut candidates = parents(path).chain([path]).filter(|path| !path.is_empty());
            glob == EVERYTHING || candidates.any(|it| matches(glob, it, mode))
        };
        let folded = folded_path(path);
        self.globs.iter().any(|glob| covers(glob, &folded, Mode::IGNORE_CASE))
            || self.cased.iter().any(|glob| covers(glob, &joined_names(path), Mode::empty()))
    }

    /// Whether the pattern names the path, without wildcards, as a directory above what it matches.
    pub fn leads_through(&self, path: &Path) -> bool {
        let path = folded_path(path);
        let mut dirs = self.globs.iter().flat_map(|glob| parents(glob));
        let is_plain = |dir| !mask_escapes(dir).contains(['*', '?', '[']);
        dirs.any(|dir| is_plain(dir) && matches(dir, &path, Mode::IGNORE_CASE))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        let wrong = |why: &str| format!("`{text}` is no pattern for a path in the tree: {why}");
        check(&text).map_err(wrong)?;
        // A backslash or a trailing space may be meant as git reads it, or as part of a name.
        let as_written = glob_of(&text.replace('\\', r"\\")).ok_or_else(|| wrong("it is empty"))?;
        let as_in_git = glob_of(trim_trailing_spaces(&text)).filter(|glob| *glob != as_written);
        let mut cased = Vec::from_iter(as_in_git.into_iter().chain([as_written]));
        let globs = cased.iter().map(|glob| fold_case(glob)).collect();
        cased.retain(|glob| has_negated_class(glob));
        Ok(Pattern { text, globs, cased })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

/// Refuses the patterns that git accepts, but that match less than their author would expect.
fn check(text: &str) -> Result<(), &'static str> {
    if text.starts_with(['!', '~']) || text.split('/').any(|part| part == "..") {
        return Err("write it from the root, without `!`, `~` or `..`");
    }
    if text.contains('{') && text.contains(',') {
        return Err("write one pattern for each choice in the braces");
    }
    if text.matches('*').count() > MOST_STARS {
        return Err("it has too many wildcards");
    }
    // Git's matcher reports no syntax errors. `glob` finds an open `[`, and a `**` inside a name.
    let parse = |part: &str| glob::Pattern::new(part).map(drop).map_err(|error| error.msg);
    text.split('/').try_for_each(|part| parse(part).or_else(|_| parse(&mask_escapes(part))))
}

/// The glob for whole paths from the root. `None` if the text names nothing.
fn glob_of(text: &str) -> Option<String> {
    let mut parts: Vec<&str> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
    if parts.is_empty() {
        return None;
    }
    if is_bare_name(text) {
        parts.insert(0, EVERYTHING);
    }
    parts.dedup_by(|next, part| *next == EVERYTHING && *part == EVERYTHING);
    // `a/**` covers `a` too, because a file or a link in its place would replace all below it.
    if let [_, .., EVERYTHING] = parts[..] {
        parts.pop();
    }
    Some(parts.join("/"))
}

/// Only such a pattern can match less when letter case is ignored.
pub fn has_negated_class(text: &str) -> bool {
    text.contains("[^") || text.contains("[!")
}

fn is_bare_name(text: &str) -> bool {
    !text.trim_end_matches('/').contains('/')
}

/// The glob that matches exactly this path.
fn escaped(path: String) -> String {
    let escape = |glob: String, c: char| glob.replace(c, &format!("\\{c}"));
    ['\\', '*', '?', '['].into_iter().fold(path, escape)
}

/// A space after a backslash stays.
fn trim_trailing_spaces(text: &str) -> &str {
    let masked = mask_escapes(text);
    &text[..text.len() - (masked.len() - masked.trim_end_matches(' ').len())]
}

/// Replaces each backslash, and the character that it escapes, with a plain letter.
fn mask_escapes(text: &str) -> String {
    let mut chars = text.chars();
    let next = || chars.next().map(|c| if c == '\\' { chars.next().map_or(c, |_| 'x') } else { c });
    std::iter::from_fn(next).collect()
}

/// Git's matcher works on bytes, so `?` or `[éè]` would match half of an `é`. Each character outside
/// ASCII therefore becomes one byte: its rank among those in the glob, which keeps ranges valid.
fn matches(glob: &str, path: &str, case: Mode) -> bool {
    let mut ranked: Vec<char> = glob.chars().filter(|c| !c.is_ascii()).collect();
    ranked.sort_unstable();
    ranked.dedup();
    let byte = |c: char| {
        let rank = || ranked.binary_search(&c).map_or_else(|gap| 2 * gap, |at| 2 * at + 1);
        u8::try_from(if c.is_ascii() { c as usize } else { 128 + rank() }).unwrap_or(u8::MAX)
    };
    let [glob, path] = [glob, path].map(|text| Vec::from_iter(text.chars().map(byte)));
    let mode = Mode::NO_MATCH_SLASH_LITERAL | case;
    gix_glob::wildmatch(glob.as_slice().into(), path.as_slice().into(), mode)
}

/// `a` and `a/b`, for `a/b/c`.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn folded_path(path: &Path) -> String {
    fold_case(&joined_names(path))
}

fn joined_names(path: &Path) -> String {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    Vec::from_iter(names.map(|name| name.as_os_str().to_string_lossy())).join("/")
}

/// Going through upper case also joins letters such as `ſ` and `s`.
fn fold_case(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_gitignore() {
        for (pattern, path, covered) in [
            (".github/**", ".GitHub/workflows/ci.yml", true),
            (".github/", ".github/ci.yml", true),
            (".github/**", "docs/.github/ci.yml", false),
            ("*.snap", "a/b/c.snap", true),
            ("/Makefile", "sub/Makefile", false),
            ("./Makefile", "makefile", true),
            ("ci/*.sh", "ci/deep/x.sh", false),
            ("a/**/z", "a/z", true),
            ("a/**/z", "a/b/c/z/file", true),
            ("**/*.snap", "README.md", false),
        ] {
            let parsed = Pattern::try_from(pattern.to_owned()).unwrap();
            assert_eq!(parsed.covers(Path::new(path)), covered, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_pattern_that_would_silently_protect_nothing_is_refused() {
        for pattern in
            ["", "!a", "../a", "~/a", "*.{js,ts}", "a[", "/", "**.rs", "a**", "a/***", "[^/]"]
        {
            assert!(Pattern::try_from(pattern.to_owned()).is_err(), "{pattern}");
        }
    }

    fn pattern(text: &str) -> Pattern {
        Pattern::try_from(text.to_owned()).unwrap_or_else(|error| panic!("{error}"))
    }

    #[test]
    fn patterns_agree_with_git_check_ignore() {
        let patterns = r"tests/[^_]*.py|tests/[!_]*.py|tests/[^a-z]*.py|[!A-Z]|[!a]|[^a]|[!a-c]*|[a-c]|[A-C]?|[]]|[!]]|[[]|[a-]|[*]
            |[[:digit:]]*|*[[:space:]]*|[[:upper:]]|[![:alpha:]]|[[:alpha:][:digit:]][[:punct:]]*|[[:no:]]
            |\*|\?|a\[|\[id\].ts|\#x|\!x|a\ b|a\ |a\  |\a|a\/b|[\]]|\*\*x|a |a/  |*.py  | a
            |**|/**|**/|**/a|**/a/b|/**/b|a/**/b|a/**/**/b|**/b/**/c|a/**/*.py|**/*|*/**/c|a/**/
            |*|/*|*/|*/*|/a|a|a/|/a/|a/b|a/b/|a/*|a/*/c|?|??|*.py|*.*|.*|a*b|*a*|A/B|x#|$a|é|{a}";
        let paths =
            "a|b|c|d|A|ab|a b|a | a|a[|a/b|a/b/c|a/x/b|a/x/y/b/c|a/x.py|a/b/x.py|b/a|b/a/b|x/b/y/c
            |tests/core.py|tests/Big.py|tests/_h.py|tests/^.py|tests/sub/core.py|x/tests/core.py|TESTS/Core.PY
            |1|1.txt|a-b|]|[|-|*|?|**x|#x|!x|x#|$a|.env|[id].ts|i.ts|axxb|{a}|café/é/x";
        let list = |text: &'static str| {
            text.lines()
                .flat_map(|line| line.trim_start().split('|').filter(|entry| !entry.is_empty()))
        };
        let dir = tempfile::tempdir().unwrap();
        let git = |args: &[&str]| {
            let mut git = std::process::Command::new("git");
            git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&dir);
            git.env("GIT_CONFIG_NOSYSTEM", "1").args(args);
            git
        };
        assert!(git(&["init", "-q"]).status().unwrap().success());
        // Tenure takes every path for a directory, so git is shown directories.
        list(paths).for_each(|path| std::fs::create_dir_all(dir.path().join(path)).unwrap());
        let input: String = list(paths).map(|path| format!("./{path}\0")).collect();
        // The test of the differences has the paths that these cover beyond git's.
        let covers_more = [("a/**/", "a"), ("a/**/", "A"), ("a ", "a ")];
        let (mut covered, mut wrong) = (0, Vec::new());
        for text in list(patterns) {
            std::fs::write(dir.path().join(".gitignore"), format!("{text}\n")).unwrap();
            let ignored = ["core.ignoreCase=true", "core.ignoreCase=false"].map(|case| {
                let mut check = git(&["-c", case, "check-ignore", "--no-index", "-z", "--stdin"]);
                let output =
                    crate::base::subprocess::output(&mut check, input.as_bytes(), None).unwrap();
                assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
                String::from_utf8(output.stdout).unwrap()
            });
            let ignored = ignored.concat();

            for path in list(paths).filter(|path| !covers_more.contains(&(text, path))) {
                let in_git = ignored.split('\0').any(|it| it.strip_prefix("./") == Some(path));
                // Git counts bytes where Tenure counts characters.
                let counts = !path.is_ascii() && text.contains(['?', '[']);
                covered += usize::from(in_git);
                if pattern(text).covers(path.as_ref()) != in_git && !counts {
                    wrong.push(format!("`{text}` on `{path}`: git says {in_git}"));
                }
            }
        }
        assert!(wrong.is_empty() && covered > 500, "{covered} covered, {wrong:#?}");
    }

    #[test]
    fn where_a_pattern_differs_from_git_it_protects_what_it_names() {
        for (text, covered, not_covered) in [
            ("ÉTÉ/ſ", "été/S", "ete/s"),
            ("./a//b", "a/b", "x/a/b"),
            ("a/**", "a", "b/a"),
            ("a/**/", "a/file", "b/a"),
            ("#x", "#x", "x"),
            ("a ", "a ", "a  "),
            (" ", " ", "a"),
            (r"a\b", r"a\b", "a/b"),
            (r"a\", r"a\", "a"),
            ("caf?", "café", "cafée"),
            ("[éè]", "è", "ê"),
            ("[!é]", "è", "é"),
            ("[а-я]*", "Жук", "ёж"),
        ] {
            assert!(pattern(text).covers(covered.as_ref()), "{text} on {covered}");
            assert!(!pattern(text).covers(not_covered.as_ref()), "{text} on {not_covered}");
        }
    }

    #[test]
    fn only_a_pattern_with_a_slash_starts_at_the_projects_directory() {
        for (text, covered, not_covered) in [
            ("ci/*.sh", "apps/[id]/ci/a.sh", "ci/a.sh"),
            ("./Makefile", "apps/[id]/Makefile", "apps/i/Makefile"),
            ("/dist/", "apps/[id]/dist/a", "apps/[id]/src/dist"),
            ("**/a", "apps/[id]/b/a", "apps/api/a"),
            ("node_modules/", "node_modules/a", "apps/[id]"),
        ] {
            let moved = pattern(text).starting_at("apps/[id]".as_ref()).unwrap();
            assert_eq!(moved, pattern(moved.as_str()));
            assert!(
                moved.covers(covered.as_ref()) && !moved.covers(not_covered.as_ref()),
                "{text}"
            );
        }
    }

    #[test]
    fn a_literal_path_has_no_wildcards() {
        let literal = Pattern::literal(r"[id]/*\?".as_ref());
        assert!(literal.covers(r"[ID]/*\?/x".as_ref()) && literal.leads_through("[id]".as_ref()));
        assert!(!literal.covers(r"i/a\b".as_ref()) && !literal.leads_through("i".as_ref()));
    }

    #[test]
    fn only_directories_without_wildcards_lead_to_a_match() {
        let leads = |text, path: &str| pattern(text).leads_through(path.as_ref());
        assert!(leads("a/b/*/c", "a") && leads("a/b/*/c", "A/b"));
        assert!(!leads("a/b/*/c", "a/b/x") && !leads("a/b", "") && !leads("*.snap", "a"));
    }

    #[test]
    fn a_pattern_with_the_most_wildcards_still_matches() {
        assert!(pattern(&"*a".repeat(MOST_STARS)).covers("ba".repeat(MOST_STARS).as_ref()));
        assert!(Pattern::try_from("*a".repeat(MOST_STARS + 1)).is_err());
    }
}
