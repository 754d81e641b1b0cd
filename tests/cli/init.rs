//! `tenure init`.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::{Ran, Scratch, ran};

impl Scratch {
    /// Puts a shell script in `$S/bin`.
    pub fn stand_in(&self, name: &str, script: &str) {
        let file = self.root.join("bin").join(name);
        let _ = std::fs::remove_file(&file);
        // Through a child, so that no fork of this process holds it open when it is run.
        self.write(file.with_extension("txt"), format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("install \"$S/bin/{name}.txt\" \"$S/bin/{name}\"")).ok();
    }

    /// Runs Tenure with only git, a shell and the stand-ins on `PATH`, so that it cannot find an
    /// agent of the developer's.
    pub fn bare_command(&self, args: &[&str]) -> std::process::Command {
        let links = r#"mkdir -p "$S/bin"
            for p in git sh; do [ -e "$S/bin/$p" ] || ln -s "$(command -v $p)" "$S/bin"; done"#;
        self.sh(links).ok();
        let mut command = self.tenure_command(args);
        command.env("PATH", self.root.join("bin"));
        command
    }

    pub fn bare(&self, args: &[&str]) -> Ran {
        ran(&mut self.bare_command(args))
    }
}

#[test]
fn init_finds_the_backlog_the_agent_and_the_commands_and_runs_none_of_them() {
    let s = Scratch::new();
    s.write("docs/TODO.md", "- [ ] A-1: One\n- [x] A-2: Two\n");
    s.write("package.json", r#"{"scripts": {"test": "jest"}, "devDependencies": {}}"#);
    s.write("package-lock.json", "{}");
    s.commit();
    for program in ["codex", "npm"] {
        s.stand_in(program, "echo ran > \"$S/ran\"");
    }
    s.bare(&["init"]).ok().prints("docs/TODO.md, with 1 open item").prints("  tenure run ");
    let written = s.read("repo/tenure.toml");
    for line in [r#"path = "docs/TODO.md""#, r#"use = "codex""#, r#"setup = "npm ci""#] {
        assert!(written.contains(&format!("\n{line} ")), "{written}");
    }
    assert_eq!(s.read("ran"), "");
    assert_eq!(s.git(&["status", "--porcelain"]), "?? tenure.toml");
    let mode = |name| s.repo.join(name).metadata().unwrap().permissions().mode();
    assert_eq!(mode("tenure.toml"), mode("package.json"));
    s.bare(&["plan"]).ok().prints("A-1");
}

#[test]
fn the_printed_steps_lead_from_an_empty_repository_to_a_result() {
    let s = Scratch::new();
    let init = s.bare(&["init", "--json"]).ok().json();
    assert!(init["found"]["agent"].is_null() && init["found"]["backlog"].is_null());
    s.stand_in("my-agent", "echo done > result");
    for step in init["next"].as_array().unwrap() {
        s.sh(&format!("PATH=$S/bin:$PATH; {}", step.as_str().unwrap())).ok();
    }
    assert_eq!(s.refs("refs/heads/tenure").len(), 1);
}

#[test]
fn init_never_overwrites_a_file_nor_writes_through_a_link() {
    let s = Scratch::new();
    s.write("tenure.toml", "not even TOML");
    s.bare(&["init"]).exits(2).says("already exists");
    s.bare(&["init", "--print"]).ok().prints("[work]");
    assert_eq!(s.read("repo/tenure.toml"), "not even TOML");

    std::fs::remove_file(s.repo.join("tenure.toml")).unwrap();
    symlink(s.root.join("elsewhere"), s.repo.join("tenure.toml")).unwrap();
    s.bare(&["init"]).exits(2).says("already exists");
    assert!(!s.root.join("elsewhere").exists());
    assert_eq!(s.git(&["status", "--porcelain"]), "?? tenure.toml");
}

#[test]
fn files_that_an_attempts_tree_would_lack_suggest_no_command() {
    let s = Scratch::new();
    s.write("Makefile", "test:\n");
    assert!(!s.bare(&["init", "--print"]).ok().stdout.contains("\ncheck = "));
    s.commit();
    s.bare(&["init", "--print"]).ok().prints("\ncheck = \"make test\"");
}

#[test]
fn a_named_backlog_must_be_readable_and_a_found_one_only_warns() {
    let s = Scratch::new();
    s.write("backlog.json", "[{");
    s.write("plans/next.md", "- [ ] One\n");
    s.bare(&["init", "--backlog", "missing.md"]).exits(2).says("missing.md");
    let mut below = s.bare_command(&["init", "--print", "--backlog", "../plans/next.md"]);
    ran(below.current_dir(s.repo.join("plans"))).ok().prints("path = \"plans/next.md\"");
    s.bare(&["init"]).ok().says("warning: backlog.json").prints("cannot be read yet");
}
