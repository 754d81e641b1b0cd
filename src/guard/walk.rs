//! Going through a script as the shell would, without running anything.
//!
//! Every branch is taken and every `cd` succeeds. Text that is known only at run time is
//! [`UNKNOWN`].

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::denial::{Rule, Verdict};
use super::expand::ELEMENT;
use super::scene::{Scene, Touch};
use super::shell::{self, DEEPEST, Fault, Node, Part, Redirect, Word};

pub const UNKNOWN: &str = "\0";
/// A placeholder for process ids that were looked up by name or port, and so may belong to others.
pub const OTHER_PIDS: &str = "\x01";
/// The limit on the bytes of expanded words. Loops and variables could otherwise multiply a short
/// command.
const MOST_EXPANDED_BYTES: usize = 16_000_000;
/// What each word or command costs beyond its bytes, so that there are at most 100,000.
const BYTES_PER_STEP: usize = 160;
/// A `while read` over more lines than this is checked once, with an unknown line.
const MOST_LINES: usize = 100;
const LONGEST_PATH: usize = 4096;

/// A variable's name and former value.
type Shadowed = (String, Option<String>);

#[derive(Clone, Default)]
pub struct Shell {
    /// `None` after a `cd` to somewhere unknown.
    pub cwd: Option<PathBuf>,
    pub variables: HashMap<String, String>,
    pub arguments: Vec<String>,
    /// The running function's local variables, with the values to restore when it ends.
    locals: Vec<Shadowed>,
    pub functions: HashMap<String, Rc<Node>>,
    pub pushed: Vec<Option<PathBuf>>,
    /// Traps are checked when the shell ends, with the variables that it has by then.
    pub traps: Vec<String>,
    /// True in a function's definition, or in a trap at an early `exit`, where variables may be set
    /// later.
    pub defining: bool,
}

impl Shell {
    fn shadow(&self, setting: &str) -> Shadowed {
        let name = setting.split(['=', '+', '[']).next().unwrap_or_default();
        (name.to_owned(), self.variables.get(name).cloned())
    }

    fn restore(&mut self, shadowed: Vec<Shadowed>) {
        for (name, value) in shadowed.into_iter().rev() {
            match value {
                Some(value) => self.variables.insert(name, value),
                None => self.variables.remove(&name),
            };
        }
    }
}

pub struct Walk<'a> {
    pub scene: &'a Scene<'a>,
    pub shell: Shell,
    /// Whether an earlier part of the command has checked something out.
    pub switched: bool,
    /// Whether the git command being checked has refs of its own, which nobody else uses.
    pub private_refs: bool,
    /// The repositories that earlier parts of the command have made.
    pub made: Vec<PathBuf>,
    /// How many times a `return`, `break` or `continue` was met.
    jumps: usize,
    depth: usize,
    spent: usize,
}

impl<'a> Walk<'a> {
    pub fn new(scene: &'a Scene<'a>, cwd: &Path) -> Walk<'a> {
        Walk {
            scene,
            shell: Shell { cwd: Some(cwd.into()), ..Shell::default() },
            switched: false,
            private_refs: false,
            made: Vec::new(),
            jumps: 0,
            depth: 0,
            spent: 0,
        }
    }

    /// Checks shell text. Like the other methods here, it takes what is known of standard input,
    /// and returns what is known of the output.
    pub fn source(&mut self, text: &str, input: &str) -> Verdict<String> {
        self.spend(text.len())?;
        match shell::parse(text, self.depth) {
            Ok(script) => self.script(&script, input),
            Err(Fault::Syntax(why)) => {
                Rule::Unparsed.denies(format_args!("this is not valid shell: {why}"))
            }
            Err(Fault::TooDeep) => too_deep(),
        }
    }

    pub fn deeper<T>(&mut self, walk: impl FnOnce(&mut Self) -> Verdict<T>) -> Verdict<T> {
        if self.depth >= DEEPEST {
            return too_deep();
        }
        self.depth += 1;
        let verdict = walk(self);
        self.depth -= 1;
        verdict
    }

    fn copy_of_shell(&mut self) -> Verdict<Shell> {
        let Shell { variables, locals, traps, .. } = &self.shell;
        let shadowed = locals.iter().filter_map(|(_, value)| value.as_ref());
        let texts = variables.values().chain(shadowed).chain(traps);
        self.spend(texts.map(|text| text.len() + 16).sum::<usize>() + 16 * locals.len())?;
        Ok(self.shell.clone())
    }

    /// Runs `walk` as if in a subshell: its changes to the shell's state are undone afterwards.
    pub fn in_subshell<T>(&mut self, walk: impl FnOnce(&mut Self) -> Verdict<T>) -> Verdict<T> {
        let traps = std::mem::take(&mut self.shell.traps);
        let locals = std::mem::take(&mut self.shell.locals);
        let before = Shell { traps, locals, ..self.copy_of_shell()? };
        let verdict = walk(self).and_then(|result| self.run_traps().map(|()| result));
        self.shell = before;
        verdict
    }

    /// Calls a function. It runs in the current shell, so its `cd`, its traps and its non-local
    /// variables persist.
    pub fn call(&mut self, body: &Node, arguments: &[String], input: &str) -> Verdict<String> {
        let arguments = std::mem::replace(&mut self.shell.arguments, arguments.to_vec());
        let outer = self.shell.locals.len();
        let output = self.deeper(|walk| walk.node(body, input));
        let locals = self.shell.locals.split_off(outer);
        self.shell.restore(locals);
        self.shell.arguments = arguments;
        output
    }

    fn run_traps(&mut self) -> Verdict {
        for trap in std::mem::take(&mut self.shell.traps) {
            self.deeper(|walk| walk.in_subshell(|walk| walk.source(&trap, UNKNOWN)))?;
        }
        Ok(())
    }

    pub fn spend(&mut self, bytes: usize) -> Verdict {
        self.spent += bytes + BYTES_PER_STEP;
        Rule::Limit.denies_if(
            self.spent > MOST_EXPANDED_BYTES,
            "the command expands to more than 16MB or 100,000 steps",
        )
    }

    fn script(&mut self, script: &[Node], input: &str) -> Verdict<String> {
        self.deeper(|walk| script.iter().map(|node| walk.node(node, input)).collect())
    }

    pub fn node(&mut self, node: &Node, input: &str) -> Verdict<String> {
        self.spend(input.len())?;
        match node {
            Node::Simple(words, redirects) => self.simple(words, redirects, input),
            Node::Pipeline(stages) => stages.iter().try_fold(input.to_owned(), |input, stage| {
                self.in_subshell(|walk| walk.node(stage, &input))
            }),
            Node::Subshell(script) => self.in_subshell(|walk| walk.script(script, input)),
            Node::Group(script) => self.script(script, input),
            Node::ExitingBranch(script) => self.exiting_branch(script, input),
            Node::EachLine(script) if (2..=MOST_LINES).contains(&input.lines().count()) => {
                input.lines().map(|line| self.script(script, line)).collect()
            }
            Node::EachLine(script) => self.script(script, input),
            Node::For(name, words, body) => {
                let mut values = self.fields(words)?;
                if values.is_empty() {
                    values.push(UNKNOWN.into());
                }
                let round = |value| {
                    self.shell.variables.insert(name.clone(), value);
                    self.script(body, input)
                };
                values.into_iter().map(round).collect()
            }
            Node::Function(name, body) => {
                // The body is checked at its definition too, because a later tool call may run it.
                self.in_subshell(|walk| {
                    walk.shell.defining = true;
                    walk.shell.arguments = vec![format!("./{UNKNOWN}"); 9];
                    walk.deeper(|walk| walk.node(body, UNKNOWN))
                })?;
                self.shell.functions.insert(name.clone(), Rc::clone(body));
                Ok(String::new())
            }
            Node::Redirected(node, redirects) => {
                let input = self.redirect(redirects, input)?;
                self.node(node, &input)
            }
            Node::Data(words) => {
                words.iter().try_for_each(|word| self.text(word).map(drop)).map(|()| String::new())
            }
        }
    }

    /// Checks a branch that ends in `exit`. The shell's state is then restored, unless something in
    /// the branch jumps past the `exit`.
    fn exiting_branch(&mut self, script: &[Node], input: &str) -> Verdict<String> {
        let (before, jumps) = (self.copy_of_shell()?, self.jumps);
        let output = script.iter().map(|node| self.node(node, input)).collect::<Verdict<_>>()?;
        let after = self.copy_of_shell()?;
        self.shell.defining = true;
        self.run_traps()?;
        self.shell = if self.jumps == jumps { before } else { after };
        Ok(output)
    }

    fn simple(&mut self, words: &[Word], redirects: &[Redirect], input: &str) -> Verdict<String> {
        let assigns = |word: &&Word| match word.first() {
            Some(Part::Bare(text)) => text
                .split_once('=')
                .is_some_and(|(name, _)| name.split(['+', '[']).next().is_some_and(shell::is_name)),
            _ => false,
        };
        let begins = |names: &[&str]| matches!(words.first().map(Vec::as_slice), Some([Part::Bare(name)]) if names.contains(&name.as_str()));
        self.jumps += usize::from(begins(&["return", "break", "continue"]));
        let declares = begins(&["local", "declare", "typeset"]);
        let is_global = |word: &Word| matches!(&word[..], [Part::Bare(flags)] if flags.starts_with('-') && flags.contains('g'));
        let is_local = declares && !words.iter().any(is_global);
        let (settings, words) = match declares || begins(&["export", "readonly"]) {
            true => (&words[1..], &[][..]),
            false => words.split_at(words.iter().take_while(assigns).count()),
        };
        let argv = self.fields(words)?;
        let input = self.redirect(redirects, input)?;
        // Assignments before a command last only for that command. The command's own effects on the
        // shell, such as those of `read`, persist.
        let mut before = Vec::new();
        for setting in settings {
            let setting = self.text(setting)?;
            let shadowed = self.shell.shadow(&setting);
            self.spend(shadowed.1.as_ref().map_or(0, String::len))?;
            if is_local {
                self.shell.locals.push(shadowed);
            } else if !argv.is_empty() {
                before.push(shadowed);
            }
            self.assign(&setting);
        }
        let output = self.run(&argv, &input);
        self.shell.restore(before);
        output
    }

    pub fn assign(&mut self, setting: &str) {
        let Some((target, value)) = setting.split_once('=') else { return };
        let name = target.split(['+', '[']).next().unwrap_or(target);
        let mut value = self.with_home(value);
        if target.contains('[') {
            value.push(ELEMENT);
        }
        if name != target {
            value.insert_str(0, &self.whole_variable(name).unwrap_or_default());
            self.spent += value.len();
        }
        self.shell.variables.insert(name.into(), value);
    }

    /// Checks the redirections, and returns the resulting standard input.
    fn redirect(&mut self, redirects: &[Redirect], input: &str) -> Verdict<String> {
        let mut input = input.to_owned();
        for redirect in redirects {
            match redirect {
                Redirect::Write(word) => {
                    for path in self.fields(std::slice::from_ref(word))? {
                        self.touch(&path, Touch::Write)?;
                    }
                }
                Redirect::Read(word) => {
                    let paths = self.fields(std::slice::from_ref(word))?;
                    self.check_reads(&paths)?;
                    input = paths.iter().map(|path| self.content(path)).collect();
                }
                Redirect::HereString(word) => input = self.text(word)?,
                Redirect::Heredoc(body) => {
                    input = self.text(body.get().map_or(&[], |body| body))?
                }
            }
        }
        Ok(input)
    }

    pub fn path(&self, word: &str) -> Option<PathBuf> {
        match word.starts_with('/') {
            true => Some(word.into()),
            false if word.starts_with(UNKNOWN) => None,
            false => Some(self.shell.cwd.as_ref()?.join(word)),
        }
    }

    /// Checks an access to a path. A path whose start is unknown is allowed, because builds and
    /// loops are full of them.
    pub fn touch(&self, word: &str, how: Touch) -> Verdict {
        let path = self.path(word).filter(|_| !word.is_empty());
        path.map_or(Ok(()), |path| self.scene.touch(&path, how))
    }

    /// Treats any argument that names the control key or a hidden file as a read of it.
    pub fn check_reads(&self, words: &[String]) -> Verdict {
        for word in words.iter().filter(|word| word.len() <= LONGEST_PATH) {
            let word = word.rsplit(['=', '@']).next().unwrap_or(word);
            match self.path(word) {
                Some(path) => self.scene.read(&path)?,
                None if word.contains("control.key") => self.scene.read(&self.scene.key())?,
                None => {}
            }
        }
        Ok(())
    }

    /// The current content of a small file, in case it is used as a script or a patch.
    pub fn content(&self, word: &str) -> String {
        if let Some(output) = word.strip_prefix(super::expand::PIPE) {
            return output.to_owned();
        }
        let small =
            |path: &PathBuf| path.metadata().is_ok_and(|f| f.is_file() && f.len() < 200_000);
        let text =
            self.path(word).filter(small).and_then(|path| std::fs::read_to_string(path).ok());
        text.unwrap_or_else(|| UNKNOWN.into())
    }

    pub fn output(&mut self, script: &[Node]) -> Verdict<String> {
        let output = self.in_subshell(|walk| walk.script(script, UNKNOWN))?;
        Ok(output.trim_end_matches('\n').to_owned())
    }
}

fn too_deep<T>() -> Verdict<T> {
    Rule::Limit.denies(format_args!("the command is nested more than {DEEPEST} deep"))
}
