//! Programs that write, move and remove files.

use std::path::Path;

use super::args::{Args, among};
use crate::guard::denial::{Rule, Verdict};
use crate::guard::scene::{Touch, resolve};
use crate::guard::walk::{UNKNOWN, Walk};

impl Walk<'_> {
    pub fn files(&mut self, name: &str, words: &[String], input: &str) -> Verdict {
        let of = |valued| Args::of(words, valued);
        match name {
            "rm" | "rimraf" | "trash" | "trash-put" => {
                let args = of("");
                let has_unknown_path = !self.shell.defining
                    && args.operands.iter().any(|word| self.path(word).is_none());
                let why = "what this removes cannot be told before it runs";
                Rule::Outside.denies_if(has_unknown_path && args.has("-r -R --recursive"), why)?;
                self.each(&args.operands, Touch::Remove)
            }
            "rmdir" | "unlink" => self.each(&of("").operands, Touch::Remove),
            "mkdir" => self.each(&of("-m --mode").operands, Touch::Create),
            "touch" => self.each(&of("-d -r -t").operands, Touch::Create),
            "tee" | "sponge" | "vi" | "vim" | "nano" | "ed" | "ex" => {
                self.each(&of("-c").operands, Touch::Write)
            }
            "truncate" | "shred" => self.each(&of("-s -n -r --size").operands, Touch::Write),
            "gzip" | "bzip2" | "xz" if !of("").has("-c -k -l -t --stdout --keep --list") => {
                self.each(&of("").operands, Touch::Remove)
            }
            "chmod" | "chown" | "chgrp" | "chattr" => {
                let args = of("");
                // In `chmod -x FILE` the mode looks like an option.
                let paths = args.from(usize::from(!args.has("-x -w -r -i --reference")));
                let deep = args.has("-R --recursive");
                let harmless = |word: &str| {
                    let path = self.path(word).map(|path| resolve(&path, true));
                    path.is_some_and(|path| path.is_dir() && path.starts_with(&self.scene.tree))
                };
                let keeps_dirs = name == "chmod" && !deep && keeps_access(args.operand(0));
                let paths: Vec<&str> =
                    paths.iter().copied().filter(|word| !(keeps_dirs && harmless(word))).collect();
                self.each(&paths, if deep { Touch::Remove } else { Touch::Write })
            }
            "cp" | "mv" | "ln" | "install" | "rsync" | "scp" => self.copy(name, words),
            "sed" | "perl" | "ruby" => {
                let mut args = of("-e -f -M -I --expression --file");
                // BSD's `sed -i ''` has its suffix in a word of its own.
                args.operands.retain(|word| !word.is_empty());
                let scripted = args.has("-e -E -f --expression --file")
                    && !args.values("-e -f --expression --file").is_empty();
                let paths = args.from(usize::from(!scripted));
                if args.has("-i --in-place") { self.each(paths, Touch::Write) } else { Ok(()) }
            }
            "awk" | "gawk" if of("-i").values("-i") == ["inplace"] => {
                self.each(of("-i -v -F").from(1), Touch::Write)
            }
            "dd" => {
                let outputs = words.iter().filter_map(|word| word.strip_prefix("of="));
                outputs
                    .into_iter()
                    .try_for_each(|path| self.touch(&self.with_home(path), Touch::Write))
            }
            "curl" | "sort" => self.each(&of("-o --output").values("-o --output"), Touch::Write),
            "wget" => {
                self.each(&of("-O --output-document").values("-O --output-document"), Touch::Write)
            }
            "unzip" => of("-d")
                .values("-d")
                .iter()
                .try_for_each(|into| self.touch(&format!("{into}/{UNKNOWN}"), Touch::Write)),
            "tar" => {
                let args = of("-C -f --directory --file");
                let old_style =
                    words.first().is_some_and(|w| !w.starts_with('-') && w.contains('x'));
                let into = args.values("-C --directory").pop().unwrap_or(".");
                if old_style || args.has("-x --extract") {
                    self.touch(&format!("{into}/{UNKNOWN}"), Touch::Write)
                } else {
                    Ok(())
                }
            }
            "patch" if !of("").has("--dry-run") => {
                let args = of("-i -p -d -o --input");
                self.touch(args.operand(0), Touch::Write)?;
                let files =
                    args.values("-i --input").into_iter().chain(args.from(1).iter().copied());
                self.patch(
                    &files.map(|file| self.content(file)).chain([input.into()]).collect::<String>(),
                )
            }
            "apply_patch" | "applypatch" => self.patch(&format!("{}\n{input}", words.join("\n"))),
            "grep" | "rg" if name == "rg" || of("").has("-r -R") => {
                let mut dirs =
                    words.iter().filter(|w| w.contains('/')).filter_map(|word| self.path(word));
                let key = self.scene.key();
                let near =
                    |dir: &Path| key.ancestors().skip(1).take(2).any(|up| up == resolve(dir, true));
                if dirs.any(|dir| near(&dir)) { self.scene.read(&key) } else { Ok(()) }
            }
            _ if name.starts_with("mkfs") || among(name, "wipefs blkdiscard mkswap") => {
                self.each(&of("-t -L").operands, Touch::Write)
            }
            "shutdown" | "reboot" | "poweroff" | "halt" => {
                Rule::Operator.denies(format_args!("`{name}` would end every worker"))
            }
            _ => Ok(()),
        }
    }

    pub fn each(&self, words: &[&str], how: Touch) -> Verdict {
        words.iter().try_for_each(|word| self.touch(word, how))
    }

    pub fn copy(&self, name: &str, words: &[String]) -> Verdict {
        let args = Args::of(
            words,
            match name {
                "rsync" | "scp" => "-e -i -P --exclude --include --filter",
                _ => "-t -S -m -o -g --target-directory --suffix --mode",
            },
        );
        let (target, sources) =
            match (args.values("-t --target-directory").pop(), &args.operands[..]) {
                (Some(dir), sources) => (dir, sources),
                (None, dirs) if name == "install" && args.has("-d") => {
                    return self.each(dirs, Touch::Create);
                }
                (None, [_]) if name == "ln" => (".", &args.operands[..]),
                (None, [sources @ .., target]) => (*target, sources),
                (None, []) => return Ok(()),
            };
        if name == "mv" || args.has("--remove-source-files") {
            self.each(sources, Touch::Remove)?;
        }
        if name == "rsync" && args.options.iter().any(|(option, _)| option.starts_with("--del")) {
            self.touch(target, Touch::Remove)?;
        }
        let into = target.ends_with('/') || self.path(target).is_some_and(|path| path.is_dir());
        if args.has("-T --no-target-directory") || (name == "ln" && args.has("-n")) {
            return self.touch(target, Touch::Remove);
        }
        if !into {
            return self.touch(target, Touch::Write);
        }
        sources.iter().try_for_each(|source| {
            let name =
                Path::new(source).file_name().map_or(UNKNOWN.into(), |n| n.to_string_lossy());
            self.touch(&format!("{target}/{name}"), Touch::Write)
        })
    }

    /// Checks the files that a patch changes. It is a unified diff, or in the format of
    /// `apply_patch`.
    pub fn patch(&self, text: &str) -> Verdict {
        const ENVELOPE: [&str; 4] =
            ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
        // Anywhere but at the start, these words may be a line of the file that a diff changes.
        let is_envelope = text.trim_start().starts_with("*** Begin Patch");
        let mut previous = "";
        for line in text.lines() {
            let headers = ["rename from ", "rename to ", "copy to "];
            let paths = if let Some(path) =
                ENVELOPE.iter().find_map(|h| line.trim_start().strip_prefix(h))
            {
                vec![path.trim()]
            } else if is_envelope {
                continue;
            } else if let (Some(old), Some(new)) =
                (previous.strip_prefix("--- "), line.strip_prefix("+++ "))
            {
                [old, new].map(named_in_diff).into()
            } else if let Some(pair) = line.strip_prefix("diff --git ") {
                pair.split(" b/").map(named_in_diff).collect()
            } else {
                headers.iter().filter_map(|header| line.strip_prefix(header)).collect()
            };
            self.each(&paths, Touch::Write)?;
            previous = line;
        }
        Ok(())
    }
}

/// Whether a `chmod` mode leaves the owner full access to a directory.
fn keeps_access(mode: &str) -> bool {
    match u32::from_str_radix(mode, 8) {
        Ok(bits) => bits & 0o700 == 0o700,
        Err(_) => mode.split(',').all(|change| {
            let others_only = change.starts_with(['g', 'o']) && !change.contains(['u', 'a']);
            others_only || change == "u=rwx" || change.contains('+') && !change.contains('-')
        }),
    }
}

fn named_in_diff(header: &str) -> &str {
    let path = header.split('\t').next().unwrap_or(header).trim().trim_matches('"');
    path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path)
}
