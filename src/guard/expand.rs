//! From words to arguments: variables, substitutions, `~`, braces and globs.

use super::denial::{Rule, Verdict};
use super::shell::{DEEPEST, Part, Word};
use super::walk::{OTHER_PIDS, UNKNOWN, Walk};

/// The prefix of the argument that `<(…)` expands to. The output of the inner command follows it.
pub const PIPE: &str = "/dev/fd/\x02";
/// Ends each element in the value of an array.
pub const ELEMENT: char = '\x03';
/// Beyond this many files, the pattern itself stands for the rest.
const MOST_MATCHES: usize = 2000;

#[derive(Default)]
struct Field {
    text: String,
    exists: bool,
    has_glob: bool,
    has_braces: bool,
}

impl Field {
    fn push(&mut self, text: &str, quoted: bool) {
        self.text.push_str(text);
        self.exists |= quoted || !text.is_empty();
        self.has_glob |= !quoted && text.contains(['*', '?', '[']);
    }
}

impl Walk<'_> {
    /// Expands a word without field splitting or globbing.
    pub fn text(&mut self, word: &[Part]) -> Verdict<String> {
        let text = |part: &Part| {
            let value = self.value(part)?.0;
            Ok(if matches!(part, Part::Array(_)) { value } else { value.replace(ELEMENT, " ") })
        };
        word.iter().map(text).collect()
    }

    pub fn fields(&mut self, words: &[Word]) -> Verdict<Vec<String>> {
        let mut fields = Vec::new();
        for word in words {
            let mut field = Field::default();
            for (at, part) in word.iter().enumerate() {
                let (value, quoted) = self.value(part)?;
                match part {
                    Part::Bare(_) => {
                        field.has_braces |= value.contains('{');
                        field.push(&if at == 0 { self.with_home(&value) } else { value }, false);
                    }
                    _ => {
                        let splits =
                            |c: char| c == ELEMENT || !quoted && matches!(c, ' ' | '\t' | '\n');
                        for (at, piece) in value.split(splits).enumerate() {
                            if at > 0 {
                                self.finish(std::mem::take(&mut field), &mut fields)?;
                            }
                            field.push(piece, quoted);
                        }
                    }
                }
            }
            self.finish(field, &mut fields)?;
        }
        Ok(fields)
    }

    /// The part's value, and whether it is exempt from field splitting.
    fn value(&mut self, part: &Part) -> Verdict<(String, bool)> {
        let (value, quoted) = match part {
            // Typed text must not be mistaken for the markers of an array or a pipe.
            Part::Bare(text) | Part::Quoted(text) => {
                (text.replace([ELEMENT, '\x02'], "\u{fffd}"), true)
            }
            Part::Variable { name, fallback, quoted } => {
                let default = self.text(fallback)?;
                let default =
                    if fallback.is_empty() { UNKNOWN.into() } else { self.with_home(&default) };
                (self.variable(name).unwrap_or(default), *quoted && name != "@")
            }
            Part::Substitution { script, quoted } => (self.output(script)?, *quoted),
            Part::Process(script) => (format!("{PIPE}{}", self.output(script)?), true),
            Part::Trimmed { variable, operator, pattern } => {
                let ((value, quoted), pattern) = (self.value(variable)?, self.text(pattern)?);
                let trim = |value| trimmed(value, operator, &pattern).unwrap_or(UNKNOWN);
                let values: Vec<&str> = value.split(ELEMENT).map(trim).collect();
                (values.join(&ELEMENT.to_string()), quoted)
            }
            Part::Array(words) => (array(self.fields(words)?.iter().map(String::as_str)), true),
            Part::Opaque(word) => (
                if self.text(word)?.contains(OTHER_PIDS) { OTHER_PIDS } else { UNKNOWN }.into(),
                true,
            ),
        };
        self.spend(value.len())?;
        Ok((value, quoted))
    }

    /// The value of `name` or `name[subscript]`. A subscript that is not a number gives all
    /// elements.
    fn variable(&self, name: &str) -> Option<String> {
        let (name, subscript) = name.trim_end_matches(']').split_once('[').unwrap_or((name, "0"));
        let value = self.whole_variable(name)?;
        let elements = value.strip_suffix(ELEMENT).unwrap_or(&value);
        match subscript.parse() {
            // The `OTHER_PIDS` placeholder may stand for many elements.
            Ok(at) if !elements.contains(OTHER_PIDS) => {
                elements.split(ELEMENT).nth(at).map(String::from)
            }
            _ => Some(elements.into()),
        }
    }

    pub fn whole_variable(&self, name: &str) -> Option<String> {
        let shell = &self.shell;
        match name {
            "PWD" => Some(shell.cwd.as_ref()?.to_string_lossy().into_owned()),
            "PPID" => Some(OTHER_PIDS.into()),
            "@" | "*" => Some(shell.arguments.join(" ")),
            _ => match name.parse::<usize>() {
                Ok(number) => shell.arguments.get(number.checked_sub(1)?).cloned(),
                Err(_) => shell.variables.get(name).cloned().or_else(|| std::env::var(name).ok()),
            },
        }
    }

    pub fn with_home(&self, text: &str) -> String {
        let Some(rest) = text.strip_prefix('~') else { return text.to_owned() };
        let own = || Some(std::env::home_dir()?.to_string_lossy().into_owned());
        match rest.is_empty() || rest.starts_with('/') {
            true => self.variable("HOME").or_else(own).unwrap_or_else(|| "/~".into()) + rest,
            // Another user's home is outside the tree, so its real path does not matter.
            false => format!("/{text}"),
        }
    }

    fn finish(&mut self, field: Field, fields: &mut Vec<String>) -> Verdict {
        let mut left = Vec::from_iter(field.exists.then_some((field.text, 0)));
        while let Some((text, depth)) = left.pop() {
            Rule::Limit.denies_if(depth > DEEPEST, "a word has more than 64 groups of braces")?;
            self.spend(text.len())?;
            if let Some((before, choices, after)) = braces(&text).filter(|_| field.has_braces) {
                for choice in choices.rsplit(',') {
                    self.spend(text.len())?;
                    left.push((self.with_home(&format!("{before}{choice}{after}")), depth + 1));
                }
                continue;
            }
            let matches = if field.has_glob { self.matches(&text) } else { Vec::new() };
            let complete = (1..MOST_MATCHES).contains(&matches.len());
            // The pattern itself is checked too, because removing `/tmp/*` is worse than removing
            // each of its files.
            if !complete || text.ends_with("/*") {
                fields.push(text);
            }
            fields.extend(matches);
        }
        Ok(())
    }

    fn matches(&self, pattern: &str) -> Vec<String> {
        let cwd = self.shell.cwd.as_ref().map(|cwd| format!("{}/", cwd.display()));
        let Some(base) = pattern.starts_with('/').then(String::new).or(cwd) else {
            return Vec::new();
        };
        // The shell treats `**` as `*`, but to `glob` it would mean the whole tree below.
        let mut single: Vec<char> = pattern.chars().collect();
        single.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let whole = glob::Pattern::escape(&base) + &String::from_iter(single);
        let found = glob::glob(&whole).into_iter().flatten().flatten();
        let typed = found.map(|path| {
            let path = path.to_string_lossy();
            path.strip_prefix(&base).unwrap_or(&path).to_owned()
        });
        let wanted = names(pattern);
        // Only a dot matches a name's leading dot, and no pattern matches `.` or `..`.
        let shown = |(name, wanted): (&&str, &&str)| match *name {
            ".." => *wanted == "..",
            name => !name.starts_with('.') || wanted.starts_with('.'),
        };
        let visible = |path: &String| {
            let names = names(path);
            names.len() == wanted.len() && names.iter().zip(&wanted).all(shown)
        };
        typed.filter(visible).take(MOST_MATCHES).collect()
    }
}

fn names(path: &str) -> Vec<&str> {
    path.split('/').filter(|name| !["", "."].contains(name)).collect()
}

/// The value of an array.
pub fn array<'a>(elements: impl Iterator<Item = &'a str>) -> String {
    elements.flat_map(|element| element.chars().chain([ELEMENT])).collect()
}

/// Applies `${value%pattern}` and its relatives. `None` if the result is known only at run time.
fn trimmed<'a>(value: &'a str, operator: &str, pattern: &str) -> Option<&'a str> {
    let from_end = operator.starts_with('%');
    if value.contains(OTHER_PIDS) {
        return Some(OTHER_PIDS);
    }
    if value.contains(UNKNOWN) {
        // Trimming the end, or a leading `./`, leaves the path in the same directory.
        return (from_end || pattern == "./").then_some(value);
    }
    if pattern.contains(UNKNOWN) || value.len() > 1000 {
        return None;
    }
    let pattern = glob::Pattern::new(pattern).ok()?;
    let cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let cuts = cuts.map(|(head, tail)| if from_end { (head, tail) } else { (tail, head) });
    let kept = cuts.filter(|(_, cut)| pattern.matches(cut)).map(|(kept, _)| kept);
    let kept = match operator.len() {
        1 => kept.max_by_key(|kept| kept.len()),
        _ => kept.min_by_key(|kept| kept.len()),
    };
    kept.or(Some(value))
}

/// The first innermost `{a,b}`, and what stands around it.
fn braces(text: &str) -> Option<(&str, &str, &str)> {
    let mut open = None;
    for (at, brace) in text.match_indices(['{', '}']) {
        if brace == "{" {
            open = Some(at);
        } else if let Some(open) = open.take().filter(|open| text[*open..at].contains(',')) {
            return Some((&text[..open], &text[open + 1..at], &text[at + 1..]));
        }
    }
    None
}
