//! Programs that run another command.

use super::args::{Args, among};
use crate::guard::denial::Verdict;
use crate::guard::walk::{UNKNOWN, Walk};

/// The name, the options that take a value, and how many operands come before the command.
const WRAPPERS: [(&str, &str, usize); 17] = [
    ("env", "-u -C -S --unset --chdir --split-string", 0),
    ("sudo doas", "-u -g -h -p -C -D -R -T -U -r -t --user --group --chdir --prompt", 0),
    ("exec", "-a", 0),
    ("nohup setsid busybox unbuffer chronic caffeinate", "", 0),
    ("nice", "-n --adjustment", 0),
    ("ionice", "-c -n --class --classdata", 0),
    ("stdbuf", "-i -o -e", 0),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
    ("flock", "-w -E --timeout --wait", 1),
    ("taskset chrt", "", 1),
    ("strace ltrace", "-o -e -s -p", 0),
    ("xvfb-run", "-s -n", 0),
    ("npx bunx uvx", "-p --package --from", 0),
    ("watch", "-n --interval", 0),
    ("su runuser script", "-c -u -s --command", 0),
    ("command builtin", "", 0),
];

impl Walk<'_> {
    /// Checks the wrapped command. `None` if the program is not a wrapper.
    pub fn wrapped(
        &mut self,
        name: &str,
        words: &[String],
        input: &str,
    ) -> Verdict<Option<String>> {
        let output = match name {
            "eval" => self.source(&words.join(" "), input),
            "trap" => {
                self.shell.traps.push(Args::of(words, "").operand(0).into());
                Ok(String::new())
            }
            "parallel" => self.deeper(|walk| walk.parallel(words, input)),
            "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" | "fish" | "source" | "." => {
                self.in_subshell(|walk| walk.interpreter(words, input))
            }
            "xargs" => self.deeper(|walk| walk.xargs(words, input)),
            "uv" | "poetry" | "pipenv" | "bundle" | "pnpm" | "npm" | "yarn"
                if words.first().is_some_and(|verb| {
                    among(verb, "exec dlx") || (verb == "run" && among(name, "uv poetry pipenv"))
                }) =>
            {
                self.deeper(|walk| walk.run(Args::leading(&words[1..], "--with").1, input))
            }
            _ => {
                let Some((_, valued, own)) = WRAPPERS.iter().find(|(names, ..)| among(name, names))
                else {
                    return Ok(None);
                };
                let (args, rest) = Args::leading(words, valued);
                let rest = rest.get(*own..).unwrap_or_default();
                self.deeper(|walk| match name {
                    "command" if args.has("-v -V") => Ok(rest.join("\n")),
                    "command" | "builtin" => walk.run(rest, input),
                    "su" | "runuser" | "script" => {
                        let scripts = Args::of(words, valued).values("-c --command").join("\n");
                        walk.in_subshell(|walk| walk.source(&scripts, input))
                    }
                    _ => walk.in_subshell(|walk| walk.unwrap(name, &args, rest, input)),
                })
            }
        };
        output.map(Some)
    }

    fn unwrap(
        &mut self,
        name: &str,
        args: &Args<'_>,
        mut rest: &[String],
        input: &str,
    ) -> Verdict<String> {
        for dir in args.values(if name == "env" { "-C --chdir" } else { "-D --chdir" }) {
            self.shell.cwd = self.path(dir);
        }
        if name == "env" {
            args.values("-u --unset").iter().for_each(|name| self.assign(&format!("{name}=")));
        }
        while let [setting, after @ ..] = rest
            && (setting.contains('=') && name != "watch" || among(setting, "- --"))
        {
            self.assign(setting);
            rest = after;
        }
        match (name, rest, &args.values("-S --split-string")[..]) {
            ("env", _, [split]) => self.source(&format!("{split} {}", rest.join(" ")), input),
            ("flock", [option, script], _) if among(option, "-c --command") => {
                self.source(script, input)
            }
            ("watch", ..) => self.source(&rest.join(" "), input),
            ("sudo", [], _) if args.has("-s -i") => self.source(input, UNKNOWN),
            _ => self.run(rest, input),
        }
    }

    /// Checks a shell's inline script. A script in a file is not read: the hook cannot see inside
    /// it, as with any other program.
    fn interpreter(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let minus =
            |word: &String| word.strip_prefix('+').map_or(word.clone(), |w| format!("-{w}"));
        let words: Vec<String> = words.iter().map(minus).collect();
        let (args, rest) = Args::leading(&words, "-o -O --rcfile --init-file");
        let script = match rest.first() {
            _ if args.has("-n --version") => return Ok(UNKNOWN.into()),
            Some(script) if args.has("-c --command") => {
                self.shell.arguments = rest.get(2..).unwrap_or_default().to_vec();
                return self.source(script, input);
            }
            Some(file) if file.starts_with(crate::guard::expand::PIPE) => self.content(file),
            Some(file) if !args.has("-s") && !among(file, "- /dev/stdin") => UNKNOWN.into(),
            _ => input.to_owned(),
        };
        self.source(&script, UNKNOWN)
    }

    fn xargs(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let valued = "-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file";
        let (args, command) = Args::leading(words, valued);
        let placeholder =
            args.values("-I --replace").pop().or(args.has("-i --replace").then_some("{}"));
        let Some(placeholder) = placeholder.filter(|placeholder| !placeholder.is_empty()) else {
            let added = input.split_whitespace().map(String::from);
            let argv: Vec<String> = command.iter().cloned().chain(added).collect();
            return if command.is_empty() { Ok(input.into()) } else { self.run(&argv, "") };
        };
        input.lines().map(|line| self.run_with(command, placeholder, line)).collect()
    }

    /// GNU `parallel`. Its command is shell text. With no command, each value is run as one.
    fn parallel(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let valued = "-a -d -I -j -L -n -N -P -S -C --jobs --max-args --colsep --delimiter --delay \
            --halt --joblog --results --retries --timeout --arg-file";
        let (args, rest) = Args::leading(words, valued);
        let (command, values) =
            rest.split_at(rest.iter().take_while(|word| !word.starts_with(":::")).count());
        let values: Vec<&str> = match values {
            [] => input.lines().take(1000).chain(input.is_empty().then_some(UNKNOWN)).collect(),
            _ => values.iter().map(String::as_str).filter(|v| !v.starts_with(":::")).collect(),
        };
        let typed = command.join(" ");
        let placeholder =
            args.values("-I").pop().filter(|placeholder| !placeholder.is_empty()).unwrap_or("{}");
        let mut script = typed.replace(placeholder, "\"$1\"").replace("{1}", "\"$1\"");
        for part in ["{.}", "{/}", "{//}", "{/.}", "{2}", "{#}"] {
            script = script.replace(part, UNKNOWN);
        }
        if script == typed {
            script += " \"$1\"";
        }
        let run = |value: &str| {
            self.in_subshell(|walk| {
                walk.shell.arguments = vec![value.into()];
                walk.source(if command.is_empty() { value } else { &script }, "")
            })
        };
        values.into_iter().map(run).collect()
    }

    /// Checks a command with a value in place of a placeholder, such as `{}`.
    pub fn run_with(
        &mut self,
        command: &[String],
        placeholder: &str,
        value: &str,
    ) -> Verdict<String> {
        self.spend(
            command.iter().map(|w| w.len() + w.matches(placeholder).count() * value.len()).sum(),
        )?;
        let argv: Vec<String> =
            command.iter().map(|word| word.replace(placeholder, value)).collect();
        self.in_subshell(|walk| walk.deeper(|walk| walk.run(&argv, "")))
    }
}
