//! Patterns for paths in a tree, written as in `.gitignore`.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

/// Letter case is ignored throughout, because some file systems ignore it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Name(String),
    Glob(glob::Pattern),
    /// `**`
    AnyDepth,
}

impl Pattern {
    /// Exactly this path from the root, whatever characters it holds.
    pub fn literal(path: &Path) -> Pattern {
        let steps = names(path).into_iter().map(Step::Name).collect();
        Pattern { text: path.to_string_lossy().into_owned(), steps }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Git's pathspecs for what it covers.
    pub fn pathspecs(&self) -> [String; 2] {
        let steps = self.steps.iter().map(|step| match step {
            Step::Name(name) => name.as_str(),
            Step::Glob(glob) => glob.as_str(),
            Step::AnyDepth => "**",
        });
        let path = steps.collect::<Vec<_>>().join("/");
        ["", "/**"].map(|below| format!(":(glob,icase){path}{below}"))
    }

    /// Whether it matches the path, or a directory that the path lies in.
    pub fn covers(&self, path: &Path) -> bool {
        let names = names(path);
        // `reached[n]`: the steps so far can use up exactly the first n names.
        let mut reached = vec![false; names.len() + 1];
        reached[0] = true;
        for step in &self.steps {
            let before = std::mem::replace(&mut reached, vec![false; names.len() + 1]);
            for at in (0..=names.len()).filter(|at| before[*at]) {
                match (step, names.get(at)) {
                    (Step::AnyDepth, _) => reached[at..].fill(true),
                    (Step::Name(own), Some(name)) => reached[at + 1] = own == name,
                    (Step::Glob(glob), Some(name)) => reached[at + 1] = glob.matches(name),
                    (_, None) => {}
                }
            }
        }
        reached.contains(&true)
    }

    /// Whether the pattern spells out the path as a directory on the way to what it matches.
    pub fn leads_through(&self, path: &Path) -> bool {
        let names = names(path);
        let spelled = |(step, name): (&Step, _)| matches!(step, Step::Name(own) if own == name);
        (1..self.steps.len()).contains(&names.len()) && self.steps.iter().zip(&names).all(spelled)
    }
}

fn names(path: &Path) -> Vec<String> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_)));
    named.map(|part| fold(&part.as_os_str().to_string_lossy())).collect()
}

/// By way of upper case, which also joins letters such as `ſ` and `s`.
fn fold(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        let wrong = |why: &str| format!("`{text}` is no pattern for a path in the tree: {why}");
        if text.starts_with(['!', '~']) || text.split('/').any(|part| part == "..") {
            return Err(wrong("write it from the root, without `!`, `~` or `..`"));
        }
        if text.contains('{') && text.contains(',') {
            return Err(wrong("write one pattern for each choice in the braces"));
        }
        let anchored = text.trim_end_matches('/').contains('/');
        let mut steps = if anchored { Vec::new() } else { vec![Step::AnyDepth] };
        let parts: Vec<&str> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
        if parts.is_empty() {
            return Err(wrong("it is empty"));
        }
        for part in parts {
            steps.push(match part {
                "**" => Step::AnyDepth,
                _ if !part.contains(['*', '?', '[']) => Step::Name(fold(part)),
                _ => Step::Glob(glob::Pattern::new(&fold(part)).map_err(|error| wrong(error.msg))?),
            });
        }
        Ok(Pattern { text, steps })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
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
        for pattern in ["", "!a", "../a", "~/a", "*.{js,ts}", "a[", "/"] {
            assert!(Pattern::try_from(pattern.to_owned()).is_err(), "{pattern}");
        }
    }
}
