//! What each program would do with its arguments, and whether an agent is allowed to do that.

mod args;
mod files;
mod find;
mod fleet;
mod git;
mod wrappers;

use self::args::{Args, among};
use super::denial::Verdict;
use super::expand::array;
use super::scene::resolve;
use super::walk::{OTHER_PIDS, UNKNOWN, Walk};

impl Walk<'_> {
    /// Checks one command, and returns what is known of its output.
    pub fn run(&mut self, argv: &[String], input: &str) -> Verdict<String> {
        let [program, words @ ..] = argv else { return Ok(String::new()) };
        if let Some(body) = self.shell.functions.remove(program) {
            // The function is removed while it runs, so a recursive one is checked only once. The
            // program of the same name is checked too, because `command`, `env`, `sh -c` and
            // `unset` all bypass the function.
            let hidden = self.in_subshell(|walk| walk.deeper(|walk| walk.run(argv, input)));
            let output = hidden.and_then(|_| self.call(&body, words, input));
            self.shell.functions.entry(program.clone()).or_insert(body);
            return output;
        }
        let name = program.rsplit('/').next().unwrap_or(program);
        self.scene.policy.judge_command(name, words)?;
        if !among(name, "echo printf ls test [ stat") {
            self.check_reads(words)?;
        }
        if reads_directories(name, words) {
            let is_copy = among(name, "cp rsync scp");
            let sources = &words[..words.len().saturating_sub(usize::from(is_copy))];
            let mut dirs =
                sources.iter().filter(|word| word.contains('/')).filter_map(|it| self.path(it));
            dirs.try_for_each(|dir| self.scene.read_all(&dir))?;
        }
        if let Some(output) = self.wrapped(name, words, input)? {
            return Ok(output);
        }
        // `npx` takes a version after the name.
        match name.split('@').next().unwrap_or(name) {
            "git" => return self.git(words, input),
            "find" => return self.find(words),
            "tenure" => return self.tenure(words, input),
            "gh" | "glab" => fleet::forge(name, words)?,
            "kill" | "pkill" | "killall" | "killall5" | "skill" | "fuser" | "kill-port"
            | "killport" | "fkill" | "fkill-cli" => self.kill(name, words)?,
            "cd" | "pushd" | "popd" => return Ok(self.change_directory(name, words)),
            _ => match name.strip_prefix("git-") {
                Some(verb) => return self.git(&[&[verb.to_owned()], words].concat(), input),
                None => self.files(name, words, input)?,
            },
        }
        Ok(self.prints(name, words, input))
    }

    fn change_directory(&mut self, name: &str, words: &[String]) -> String {
        let before = self.shell.cwd.clone();
        self.shell.cwd = match (name, Args::of(words, "").operand(0)) {
            ("popd", _) => self.shell.pushed.pop().flatten(),
            (_, "") => self.path(&self.with_home("~")),
            (_, "-") => self.shell.variables.get("OLDPWD").and_then(|dir| self.path(dir)),
            (_, dir) => self.path(dir),
        }
        .map(|dir| resolve(&dir, true));
        let old = before.as_ref().map_or(UNKNOWN.into(), |dir| dir.to_string_lossy());
        self.shell.variables.insert("OLDPWD".into(), old.into_owned());
        self.shell.pushed.extend((name == "pushd").then_some(before));
        String::new()
    }

    /// Predicts the output of the programs that scripts get their paths, ids and commands from.
    fn prints(&mut self, name: &str, words: &[String], input: &str) -> String {
        let args = Args::of(words, "");
        let shown = |path: Option<std::path::PathBuf>| {
            path.map_or(UNKNOWN.into(), |path| resolve(&path, true).to_string_lossy().into_owned())
        };
        let line = match name {
            "echo" => Args::leading(words, "").1.join(" "),
            "printf" if args.operand(0).starts_with("%s") => words[1..].join("\n"),
            "printf" => words.join(" ").replace("\\n", "\n"),
            "pwd" => shown(self.shell.cwd.clone()),
            "realpath" | "readlink" => shown(self.path(args.operand(0))),
            "dirname" => match args.operand(0).trim_end_matches('/').rsplit_once('/') {
                Some((dir, _)) => format!("{dir}/"),
                None if args.operand(0).starts_with(UNKNOWN) => UNKNOWN.into(),
                None => ".".into(),
            },
            "which" => args.operand(0).into(),
            "mktemp" => format!("{}/tmp.{UNKNOWN}", std::env::temp_dir().display()),
            "pgrep" if fleet::selects_children(words) => UNKNOWN.into(),
            "pgrep" | "pidof" | "ps" | "lsof" | "fuser" => OTHER_PIDS.into(),
            "ls" => format!("./{UNKNOWN}"),
            "cat" if !args.operands.is_empty() => {
                args.operands.iter().map(|f| self.content(f)).collect()
            }
            "cat" | "tee" | "sort" | "uniq" | "head" | "tail" | "grep" => input.trim_end().into(),
            "read" => {
                let value =
                    if input.trim_end().contains('\n') { UNKNOWN } else { input.trim_end() };
                let args = Args::of(words, "-a -d -n -N -p -t -u");
                let names = if args.operands.is_empty() { &["REPLY"][..] } else { &args.operands };
                names.iter().for_each(|name| self.assign(&format!("{name}={value}")));
                for name in args.values("-a") {
                    self.assign(&format!("{name}={}", array(input.split_whitespace())));
                }
                return String::new();
            }
            "mapfile" | "readarray" => {
                let name = Args::of(words, "-d -n -O -s -u -C -c").operands.pop();
                self.assign(&format!("{}={}", name.unwrap_or("MAPFILE"), array(input.lines())));
                return String::new();
            }
            "true" | ":" | "set" | "[" | "test" => return String::new(),
            _ if input.contains(OTHER_PIDS) => OTHER_PIDS.into(),
            _ => UNKNOWN.into(),
        };
        line + "\n"
    }
}

fn reads_directories(name: &str, words: &[String]) -> bool {
    let args = || Args::of(words, "");
    match name {
        "grep" | "cp" | "scp" | "zip" => {
            args().has("-r -R --recursive") || name == "cp" && args().has("-a")
        }
        "tar" => words
            .first()
            .is_some_and(|it| it == "--create" || it.trim_start_matches('-').starts_with('c')),
        _ => among(name, "rg ag rsync"),
    }
}
