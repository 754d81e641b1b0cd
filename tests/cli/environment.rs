//! What steps get of the user's environment, and what the user's git settings do to a delivery.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Ran, Running, Scratch};

const MERGE_ONCE: &str = "land = 'merge'\nattempts = 1";

impl Scratch {
    /// `tenure run` in a shell with these variables.
    fn run_with(&self, variables: &str) -> Ran {
        self.sh(&format!("export {variables}; tenure run"))
    }

    fn program(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x {path}")).ok();
    }

    fn set_pass_env(&self, entries: &str) {
        let config = self.read("repo/tenure.toml");
        self.write("tenure.toml", config.replace("['S']", &format!("['S', {entries}]")));
        self.commit();
    }

    /// The layout of a virtualenv with one file among its packages, and a program `pytool`.
    fn virtualenv(&self, prefix: &str, file: &str, content: &str) {
        self.write(format!("{prefix}/pyvenv.cfg"), "");
        self.python_package(prefix, file, content);
        self.program(&format!("{prefix}/bin/pytool"), "true");
    }

    fn python_package(&self, prefix: &str, file: &str, content: &str) {
        let content = content.replace("REPO", self.repo.to_str().unwrap());
        self.write(format!("{prefix}/lib/python3.13/site-packages/{file}"), content);
    }
}

fn checked_by(check: &str, agent: &str) -> Scratch {
    let s = Scratch::project("A-1", agent, &format!("{MERGE_ONCE}\ncheck = '{check}'"));
    s.write(".gitignore", ".venv\nnode_modules\n*.key\n__pycache__\n");
    s.write("src/lib.txt", "");
    s.commit();
    s
}

#[test]
fn toolchain_settings_and_patterns_reach_the_check_and_logins_do_not() {
    let s = checked_by("env > $S/env", WRITES);
    s.set_pass_env("'APP_*', 'NONE_*'");
    let ran = s.run_with(
        "RUSTUP_HOME=/r SSL_CERT_FILE=/c GOPROXY=https://go.example APP_MODE=1 \
         PIP_INDEX_URL=https://me:hunter2@py.example MISE_GITHUB_TOKEN=hunter2 CARGO_TARGET_DIR=/shared",
    );
    assert!(!ran.ok().says("NONE_*, which matches no variable").stderr.contains("APP_*"));
    let seen = s.read("env");
    for line in ["RUSTUP_HOME=/r", "SSL_CERT_FILE=/c", "GOPROXY=https://go.example", "APP_MODE=1"] {
        assert!(seen.lines().any(|it| it == line), "{line}: {seen}");
    }
    assert!(!seen.contains("hunter2") && !seen.contains("/shared"), "{seen}");
}

#[test]
fn a_failure_on_the_target_names_the_withheld_variables_and_the_line_to_add() {
    let s = checked_by(": ${DB_URL?}", WRITES);
    let variables = "A_TOKEN=hunter2 DB_URL=hunter2 TERM=xterm";
    let ran = s.run_with(variables).exits(1).says("of yours: DB_URL, A_TOKEN.");
    assert!(!ran.says(r#"pass_env = ["S", "DB_URL"]"#).stderr.contains("hunter2"));
    s.set_pass_env("'DB_URL'");
    s.run_with(variables).ok();
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn variables_that_point_into_the_checkout_lead_to_each_steps_own_tree() {
    let report = r#"echo "$PWD $(command -v tool) $PYTHONPATH $CARGO_TARGET_DIR $KEY" >> $S/seen"#;
    let s = checked_by(report, &format!("{report}\n{WRITES}"));
    s.program("bin/tool", "true");
    s.write("my.key", "");
    s.set_pass_env("'KEY'");
    let variables =
        "PATH=$S/link/bin:$PATH PYTHONPATH=$PWD/src:/lib CARGO_TARGET_DIR=$PWD/out KEY=$PWD/my.key";
    s.sh("ln -s repo ../link").ok();
    s.run_with(variables).ok();
    s.sh(&format!("export {variables}; echo hi | tenure dispatch --wait")).ok();
    let (lines, repo) = (s.lines("seen", 4), s.repo.display());
    for (line, kind) in lines.iter().zip(["/check-", "/agent-", "/check-"]) {
        let tree = line.split(' ').next().unwrap();
        assert!(tree.contains(kind), "{line}");
        assert_eq!(
            *line,
            format!("{tree} {tree}/bin/tool {tree}/src:/lib {tree}/out {repo}/my.key")
        );
    }
    assert!(lines[3].contains(&format!("/link/bin/tool {repo}/src:/lib {repo}/out")), "{lines:?}");
}

#[test]
fn a_program_in_the_checkout_is_found_by_the_agent_and_not_by_the_check() {
    let s = checked_by("! command -v helper", "helper");
    s.program("node_modules/.bin/helper", WRITES);
    s.run_with("PATH=$PWD/node_modules/.bin:$PATH").ok();
    assert_eq!(s.landed(".git"), "A-1 1");
}

#[test]
fn a_linked_program_runs_the_code_of_the_result() {
    let s = checked_by("tool", &format!("echo 'exit 7' >> cli; {WRITES}"));
    s.program("cli", "true");
    s.commit();
    s.sh("mkdir -p ../npm/bin ../npm/lib/node_modules; ln -s $PWD ../npm/lib/node_modules/tool")
        .ok();
    s.sh("ln -s ../lib/node_modules/tool/cli ../npm/bin/tool").ok();
    s.run_with("PATH=$S/npm/bin:$PATH");
    assert_eq!((s.launches(), s.landed(".git")), ("A-1".into(), String::new()));
}

#[test]
fn no_agent_starts_if_the_check_needs_an_environment_that_imports_the_checkout() {
    for (prefix, file, content) in [
        (".venv", "__editable__.app.pth", "REPO/src\n"),
        ("../env", "__editable___app_finder.py", "MAPPING = {'app': 'REPO/src'}\n"),
        ("../env", "app.egg-link", "REPO\n."),
        ("../env", "app-1.dist-info/direct_url.json", r#"{"dir_info":{},"url":"file://REPO"}"#),
    ] {
        let s = checked_by("pytool", WRITES);
        s.virtualenv(prefix, file, content);
        let ran = s.run_with(&format!("PATH=$(cd {prefix}; pwd)/bin:$PATH")).exits(1);
        ran.says("is not on PATH here, because it imports the code in").says("python3 -m venv");
        assert_eq!(s.launches(), "", "{file}");
    }
}

#[test]
fn a_virtualenv_with_none_of_the_projects_code_still_serves() {
    let s = checked_by("pytool", WRITES);
    s.virtualenv(".venv", "other.pth", "/usr/lib\nREPO/.venv/lib\n");
    s.run_with("PATH=$PWD/.venv/bin:$PATH").ok();
}

#[test]
fn a_check_that_would_reach_the_checkout_in_another_way_is_refused() {
    for (check, prefix, setup) in [
        ("true", "../.local", "true"),
        ("~/env/bin/pytool", "../env", "true"),
        ("true", ".venv", "cp -r $S/repo/.venv ."),
        ("true", "../unused", "mkdir -p node_modules/@my; ln -s $S/repo/src node_modules/@my/lib"),
    ] {
        let s = checked_by(check, WRITES);
        s.config(&format!("check = '{check}'\nsetup = '{setup}'"));
        s.commit();
        match prefix {
            "../.local" => s.python_package(prefix, "app.pth", "REPO/src\n"),
            _ => s.virtualenv(prefix, "app.pth", "REPO/src\n"),
        }
        s.run().exits(1).says(&format!("the check could test {}/src", s.repo.display()));
        assert_eq!(s.launches(), "", "{prefix}");
    }
}

#[test]
#[ignore = "needs python3 with venv; .ci/run installs it"]
fn broken_code_does_not_land_through_a_real_editable_install() {
    let install = "python3 -m venv --without-pip .venv && echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth";
    let agent = "case $TENURE_ITEM in A-1) echo '(' ;; *) echo 'x = 2' ;; esac > src/app.py";
    let s = checked_by(r#"python3 -c "import app""#, agent);
    s.write("src/app.py", "x = 1\n");
    s.checklist("A-1 A-2");
    s.commit();
    s.sh(install).ok();
    let active = "VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH";
    s.run_with(active).exits(1).says("it imports the code in");

    s.write("tenure.toml", s.read("repo/tenure.toml") + &format!("setup = '{install}'\n"));
    s.commit();
    s.run_with(active);
    assert_eq!(s.landed(".git"), "A-2 1");
}

#[test]
fn beads_means_the_users_database() {
    let s = Scratch::project("A-1", &format!("echo $BEADS_DIR > $S/seen; {WRITES}"), "");
    s.write(".beads/config.yaml", "");
    s.config("[backlog]\npath = 'todo.md'");
    s.commit();
    s.run().ok();
    assert_eq!(s.read("seen"), format!("{}/.beads\n", s.repo.display()));
}

#[test]
fn two_workers_share_no_build_daemon() {
    let s = Scratch::project(
        "A-1 A-2",
        &format!("env > $S/$TENURE_ITEM; {WAITS}; {WRITES}"),
        "jobs = 2",
    );
    let mut command = s.tenure_command(&["run"]);
    let run = Running::start(command.env("GRADLE_OPTS", "-Xmx1g -Dorg.gradle.daemon=true"));
    s.started(2);
    s.release("all");
    run.wait().ok();
    let value = |item: &str, name: &str| {
        let seen = s.read(item);
        seen.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).unwrap().to_owned()
    };
    let gradle = value("A-1", "GRADLE_OPTS");
    assert!(
        gradle.starts_with("-Xmx1g -Dorg.gradle.daemon=true -Dorg.gradle.daemon=false"),
        "{gradle}"
    );
    for name in ["NX_DAEMON", "TURBO_DAEMON", "UseSharedCompilation"] {
        assert_eq!(value("A-1", name), "false");
    }
    for name in ["SCCACHE_SERVER_PORT", "MVND_DAEMON_STORAGE", "WATCHMAN_SOCK"] {
        assert_ne!(value("A-1", name), value("A-2", name));
    }
}

#[test]
fn a_stale_lock_on_the_index_is_named() {
    let s = Scratch::project("A-1", WRITES, MERGE_ONCE);
    s.write(".git/index.lock", "");
    let Ran { stdout, stderr, .. } = s.run();
    let said = stdout + &stderr;
    assert!(
        said.contains(".git/index.lock is in the way") && !said.contains("your changes"),
        "{said}"
    );
}

#[test]
#[ignore = "needs git-lfs; .ci/run installs it"]
fn large_files_reach_the_remote_from_a_store_that_was_moved() {
    let s = Scratch::project("A-1", "echo picture > logo.png", "land = 'merge'\nremote = 'origin'");
    s.sh("git lfs install && git lfs track '*.png' && git config lfs.storage $S/store").ok();
    s.commit();
    s.add_origin();
    s.sh("git remote set-url origin file://$S/origin.git; tenure run").ok();
    s.sh("git clone -q file://$S/origin.git ../fresh").ok();
    assert_eq!(s.read("fresh/logo.png"), "picture\n");
}

#[test]
#[ignore = "needs git 2.55 or newer"]
fn hooks_in_gits_configuration_do_not_run_in_tenures_own_commands() {
    for remote in ["", "remote = 'origin'"] {
        let s = Scratch::project("A-1", WRITES, &format!("{MERGE_ONCE}\n{remote}"));
        s.add_origin();
        s.git(&["config", "hook.mine.command", "echo ran >> $S/hooks; false"]);
        for event in ["pre-push", "reference-transaction", "post-index-change", "post-checkout"] {
            s.git(&["config", "--add", "hook.mine.event", event]);
        }
        s.run().ok();
        assert_eq!(s.read("hooks"), "");
        s.sh("! git branch other").ok();
    }
}
