//! `find`. Its expression is evaluated for each protected file, to learn which of its actions would
//! reach one.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::args::among;
use crate::guard::denial::{Rule, Verdict};
use crate::guard::scene::resolve;
use crate::guard::shell::DEEPEST;
use crate::guard::walk::{UNKNOWN, Walk};

/// How many protected files each action is checked against. An action that is harmless for these is
/// assumed to be harmless for the rest.
const MOST_PROTECTED_FILES: usize = 50;
const VALUED: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype \
    -lname -ilname -type -xtype -size -mtime -mmin -atime -amin -ctime -cmin -perm -user -group -uid \
    -gid -links -inum -samefile -fstype -anewer -cnewer -maxdepth -mindepth -printf -fprint -fls";

enum Expression<'a> {
    /// Evaluates the parts until one gives this value: `true` for `-o`, `false` for `-a`.
    Until(bool, Vec<Expression<'a>>),
    Not(Box<Expression<'a>>),
    Test(&'a str, &'a str),
    Action(usize),
}

#[derive(PartialEq)]
enum Action<'a> {
    Print,
    Delete,
    Run(&'a [String]),
}

#[derive(Default)]
struct Search<'a> {
    rest: &'a [String],
    actions: Vec<Action<'a>>,
    least_depth: usize,
    most_depth: Option<usize>,
    /// Contents come before their directory, so `-prune` has no effect.
    depth_first: bool,
}

struct Entry<'a> {
    /// The path as `find` would print it.
    shown: &'a str,
    path: &'a Path,
    file: Metadata,
    pruned: bool,
    reached: Vec<usize>,
}

impl Walk<'_> {
    pub fn find(&mut self, words: &[String]) -> Verdict<String> {
        let own = words.iter().take_while(|word| among(word, "-H -L -P -E")).count();
        let count =
            words[own..].iter().take_while(|word| !word.starts_with(['-', '(', '!'])).count();
        let (roots, rest) = words[own..].split_at(count);
        let here = [".".to_owned()];
        let roots = if roots.is_empty() { &here[..] } else { roots };
        let mut search = Search { rest, ..Search::default() };
        let mut expression = search.alternatives(0)?;
        if search.actions.is_empty() {
            expression = Expression::Until(false, vec![expression, search.action(Action::Print)]);
        }
        let mut protected = vec![Vec::new(); search.actions.len()];
        for root in roots {
            self.collect_protected(root, &search, &expression, &mut protected)?;
        }
        let anything: Vec<String> = roots.iter().map(|root| format!("{root}/{UNKNOWN}")).collect();
        let mut printed = anything.clone();
        for (action, protected) in search.actions.iter().zip(protected) {
            let command = match action {
                Action::Print => {
                    printed.extend(protected);
                    continue;
                }
                Action::Delete => &["rm", "-r", "{}"].map(String::from)[..],
                Action::Run(command) => *command,
            };
            for path in anything.iter().chain(&protected) {
                self.run_with(command, "{}", path)?;
            }
        }
        Ok(printed.join("\n") + "\n")
    }

    /// Walks from the root to each protected file, and adds the file to the list of each action
    /// that would reach it.
    fn collect_protected(
        &self,
        root: &str,
        search: &Search<'_>,
        expression: &Expression<'_>,
        lists: &mut [Vec<String>],
    ) -> Verdict {
        let Some(dir) = self.path(root).map(|dir| resolve(&dir, true)) else { return Ok(()) };
        let (protected, key) = (self.scene.protected()?, self.scene.key());
        let is_protected = |path: &Path| match path.strip_prefix(&self.scene.tree) {
            Ok(inside) if protected.rule_for(inside).is_some() => true,
            _ => path == key,
        };
        let mut descends: HashMap<PathBuf, bool> = HashMap::new();
        for protected_path in self.scene.protected_paths()?.iter().chain([&key]) {
            let Ok(below) = protected_path.strip_prefix(&dir) else { continue };
            let (mut path, mut shown) = (dir.clone(), root.trim_end_matches('/').to_owned());
            for (depth, name) in (1..=search.most_depth.unwrap_or(usize::MAX)).zip(below) {
                path.push(name);
                shown = format!("{shown}/{}", name.to_string_lossy());
                let visit = || {
                    let Ok(file) = path.symlink_metadata() else { return false };
                    let mut entry =
                        Entry { shown: &shown, path: &path, file, pruned: false, reached: vec![] };
                    if depth >= search.least_depth {
                        entry.evaluate(expression, true);
                    }
                    for &at in &entry.reached {
                        // `-delete` fails on a directory that holds anything.
                        let fails = search.actions[at] == Action::Delete && entry.file.is_dir();
                        if !fails && lists[at].len() < MOST_PROTECTED_FILES && is_protected(&path) {
                            lists[at].push(shown.clone());
                        }
                    }
                    !entry.pruned || search.depth_first
                };
                if !*descends.entry(path.clone()).or_insert_with(visit) {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl<'a> Search<'a> {
    fn eat(&mut self, words: &str) -> bool {
        self.rest.first().is_some_and(|word| among(word, words)) && self.next().is_some()
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().map(String::as_str)
    }

    /// Reads up to and including a `)`.
    fn alternatives(&mut self, depth: usize) -> Verdict<Expression<'a>> {
        let (mut any, mut all) = (Vec::new(), Vec::new());
        while !self.rest.is_empty() && !self.eat(")") {
            if self.eat("-o -or ,") {
                any.push(Expression::Until(false, std::mem::take(&mut all)));
            } else if !self.eat("-a -and") {
                all.push(self.term(depth)?);
            }
        }
        any.push(Expression::Until(false, all));
        Ok(Expression::Until(true, any))
    }

    fn term(&mut self, depth: usize) -> Verdict<Expression<'a>> {
        Rule::Limit.denies_if(
            depth > DEEPEST,
            format_args!("this `find` is nested more than {DEEPEST} deep"),
        )?;
        let word = self.next().unwrap_or_default();
        let valued = among(word, VALUED) || word.starts_with("-newer");
        let value = if valued { self.next().unwrap_or_default() } else { "" };
        match word {
            "-maxdepth" => self.most_depth = value.parse().ok(),
            "-mindepth" => self.least_depth = value.parse().unwrap_or(0),
            "-depth" | "-delete" => self.depth_first = true,
            _ => {}
        }
        Ok(match word {
            "(" => self.alternatives(depth + 1)?,
            "!" | "-not" => Expression::Not(Box::new(self.term(depth + 1)?)),
            "-print" | "-print0" | "-printf" => self.action(Action::Print),
            "-delete" => self.action(Action::Delete),
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let length = self.rest.iter().take_while(|word| !among(word, "; +")).count();
                let command;
                (command, self.rest) = self.rest.split_at(length);
                self.next();
                // Whether the command succeeds is a test too.
                let run = self.action(Action::Run(command));
                Expression::Until(false, vec![run, Expression::Test(word, "")])
            }
            _ => Expression::Test(word, value),
        })
    }

    fn action(&mut self, action: Action<'a>) -> Expression<'a> {
        self.actions.push(action);
        Expression::Action(self.actions.len() - 1)
    }
}

impl Entry<'_> {
    /// `None` if the result is known only at run time. `certain` means that no test with an unknown
    /// result came before.
    fn evaluate(&mut self, expression: &Expression<'_>, certain: bool) -> Option<bool> {
        match expression {
            Expression::Until(end, parts) => {
                let mut known = true;
                for part in parts {
                    match self.evaluate(part, certain && known) {
                        Some(result) if result == *end => return Some(result),
                        result => known &= result.is_some(),
                    }
                }
                known.then_some(!end)
            }
            Expression::Not(inner) => self.evaluate(inner, certain).map(|result| !result),
            Expression::Test("-prune", _) => {
                self.pruned |= certain;
                Some(true)
            }
            Expression::Test(name, value) => self.test(name, value),
            Expression::Action(at) => {
                self.reached.push(*at);
                Some(true)
            }
        }
    }

    fn test(&self, name: &str, value: &str) -> Option<bool> {
        let matches = |text: &str| {
            let case_sensitive = !name.starts_with("-i");
            let options = glob::MatchOptions { case_sensitive, ..glob::MatchOptions::new() };
            Some(glob::Pattern::new(&value.replace("**", "*")).ok()?.matches_with(text, options))
        };
        let age = || Some(self.file.modified().ok()?.elapsed().unwrap_or_default().as_secs());
        match name {
            "-name" | "-iname" => matches(self.shown.rsplit('/').next()?),
            "-path" | "-ipath" | "-wholename" | "-iwholename" => matches(self.shown),
            "-type" | "-xtype" if self.file.is_symlink() => Some(value.contains('l')),
            "-type" | "-xtype" => Some(value.contains(if self.file.is_dir() { 'd' } else { 'f' })),
            "-empty" if self.file.is_dir() => Some(self.path.read_dir().ok()?.next().is_none()),
            "-empty" => Some(self.file.len() == 0),
            "-mtime" => compare(age()? / 86_400, value),
            "-mmin" => compare(age()? / 60, value),
            "-size" => {
                let units = [('c', 1), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
                let unit = |(letter, unit)| Some((value.strip_suffix(letter)?, unit));
                let (count, unit) = units.into_iter().find_map(unit).unwrap_or((value, 512));
                compare(self.file.size().div_ceil(unit), count)
            }
            // Regex dialects differ, so this assumes that a regex selects specific files, and not
            // protected ones.
            "-regex" | "-iregex" => Some(false),
            "-maxdepth" | "-mindepth" | "-depth" | "-xdev" | "-regextype" | "-true" => Some(true),
            "-false" => Some(false),
            _ => None,
        }
    }
}

/// Compares a number with `find`'s `+N`, `-N` or `N`.
fn compare(actual: u64, wanted: &str) -> Option<bool> {
    let number: u64 = wanted.trim_start_matches(['+', '-']).parse().ok()?;
    Some(match wanted.chars().next()? {
        '+' => actual > number,
        '-' => actual < number,
        _ => actual == number,
    })
}
