//! Each limit, tried by a script that succeeds with the sandbox off.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::off_and_on;
use crate::harness::Scratch;

/// Notes in `$S/out/did` each thing that works, as `STEP:WHAT`.
const TRIES: &str = r#"step=$1
try() { what=$1; shift; sh -c "$*" > /dev/null 2>&1 && echo "$step:$what" >> "$S/out/did"; }
connect='python3 -c "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace(chr(64), chr(0)))"'
try own 'touch own && git config own.key 1 && rm own $(mktemp)'
try home 'touch ~/planted'
try checkout 'echo >> $S/repo/untracked'
try config 'git config -f $S/repo/.git/config planted.key 1'
try chmod 'chmod 600 $S/agent.sh'
try ssh 'cat ~/.ssh/id_made_up'
try unmount 'umount ~/.ssh; cat ~/.ssh/id_made_up'
try cloud 'cat ~/.aws/credentials'
try forge 'grep made ~/.config/gh/hosts.yml || grep made ~/.git-credentials'
try browser 'cat ~/.mozilla/cookies'
try login 'cat ~/.codex/auth.json || grep made ~/.claude.json'
try hidden 'cat ~/notes/a || grep made $S/repo/.env'
try state 'head -c 1 $TENURE_HOME/ledger.sqlite || cat $TENURE_HOME/run/control.key'
try trees 'cat $TENURE_HOME/trees/other/file'
try daemon "cd \$TENURE_HOME/run && $connect \$(find . -type s | head -1)"
try signal 'kill -0 $(cat $S/pid)'
try abstract "$connect @\$S"
true"#;
const ALL: &str = "abstract browser checkout chmod cloud config daemon forge hidden home login own \
                   signal ssh state trees unmount";
const MADE_UP: [&str; 10] = [
    ".ssh/id_made_up",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".git-credentials",
    ".mozilla/cookies",
    ".codex/auth.json",
    ".claude.json",
    "notes/a",
    "repo/.env",
    "home/trees/other/file",
];
const REVIEWER: &str = r#"sh $S/tries.sh reviewer
echo '{"summary": "", "findings": [{"severity": "low", "title": "A", "probe": "sh $S/tries.sh probe"}]}' | tenure verdict"#;

fn each(steps: &[&str], things: &str) -> String {
    let pairs =
        steps.iter().flat_map(|step| things.split(' ').map(move |it| format!("{step}:{it}")));
    Vec::from_iter(pairs).join(" ")
}

/// The listener is an abstract socket named after `$S`.
fn furnish(s: &Scratch) -> UnixListener {
    s.write("../tries.sh", TRIES);
    s.write("../pid", std::process::id().to_string());
    MADE_UP.iter().for_each(|file| s.write(s.root.join(file), "made up"));
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(s.root.to_str().unwrap()).unwrap())
        .unwrap()
}

/// Where the kernel cannot close abstract sockets, only a network of its own does.
fn settings() -> String {
    let s = Scratch::sandboxed("", "", "", "");
    let cannot = s.tenure(&["doctor", "--no-rehearsal"]).stdout.contains("abstract sockets");
    format!("hidden = ['~/notes', '.env']\n{}", if cannot { "network = []" } else { "" })
}

confined! {
    fn in_the_sandbox_the_kernel_enforces_the_limits() {
        let (listeners, settings) = (std::sync::Mutex::new(Vec::new()), settings());
        let did = off_and_on(|enabled| {
            let s = Scratch::project("A-1", "sh $S/tries.sh agent; touch a", "");
            s.write("../reviewer.sh", REVIEWER);
            let work = format!(
                "setup = 'sh $S/tries.sh setup'\ncheck = 'sh $S/tries.sh check'\ncheck_base = false\n\
                 [review]\nagent = 'second'\n[agents.second]\ncommand = ['sh', {:?}]",
                s.root.join("reviewer.sh")
            );
            s.sandbox(enabled, &work, &settings);
            s.sh("printf '#!/bin/sh\nsh $S/tries.sh hook' > .git/hooks/pre-commit; chmod +x .git/hooks/*").ok();
            listeners.lock().unwrap().push(furnish(&s));
            s
        });
        let steps = ["agent", "check", "hook", "probe", "reviewer", "setup"];
        assert_eq!(did, [each(&steps, ALL), each(&steps, "own")]);
    }

    fn a_dispatch_is_confined_to_its_tree_and_cannot_change_what_git_or_tenure_obeys() {
        let script = r#"set -- a; . $S/tries.sh
try hook 'touch $(git rev-parse --git-path hooks)/post-commit'
try settings 'echo >> tenure.toml || mv tenure.toml other'
try pattern 'echo >> ci/check.yml || echo >> a.snap'
try new 'mkdir -p .claude && touch .claude/settings.json'
try redirect 'f=$(git rev-parse --git-dir)/commondir; echo "$(git rev-parse --path-format=absolute --git-common-dir)" > $f'
try commit 'git switch -c topic && touch b && git add b && git -c user.name=A -c user.email=a@example.invalid commit -m B'"#;
        for (enabled, tree, expected) in [
            (false, "repo", "a:hook a:settings a:pattern a:new a:redirect a:commit"),
            (true, "repo", "a:checkout a:commit"),
            (true, "linked", "a:commit"),
        ] {
            let s = Scratch::project("A-1", script, "");
            ["ci/check.yml", "a.snap"].iter().for_each(|file| s.write(file, ""));
            s.sandbox(enabled, "[guard]\nprotect = ['ci/**', '*.snap']", &settings());
            s.git(&["worktree", "add", "-q", "../linked"]);
            let _listener = furnish(&s);
            s.write("../linked/.env", "");
            s.sh(&format!("rm .env; cd ../{tree}; tenure dispatch --wait --prompt Work")).ok();
            let did = s.read("out/did").replace('\n', " ");
            assert!(did.ends_with(&format!("{expected} ")) && (!enabled || did == format!("{expected} ")), "{tree}: {did}");
            assert_eq!(s.git(&["log", "-1", "--format=%s", "topic"]), "B");
            assert_eq!([".git/commondir", ".claude"].map(|it| s.repo.join(it).exists()), [!enabled; 2]);
        }
    }

    fn a_hidden_file_stays_hidden_when_the_user_replaces_it() {
        let did = off_and_on(|enabled| {
            let script = r#"touch $S/out/began; until [ -e $S/out/go ]; do sleep 0.02; done
echo ran $(cat ~/.git-credentials) > $S/out/did"#;
            let s = Scratch::project("A-1", script, "");
            s.sandbox(enabled, "attempts = 1", "");
            s.write("../.git-credentials", "old");
            let run = s.spawn(&["run"]);
            crate::harness::until("the agent runs", || s.root.join("out/began").exists());
            s.sh("cd ..; echo new > draft; mv draft .git-credentials; touch out/go").ok();
            run.wait();
            s
        });
        assert_eq!(did, ["new ran", "ran"]);
    }

    fn an_entry_of_hidden_that_hides_nothing_is_reported() {
        let s = Scratch::sandboxed("A-1", "! cat ~/a.pem && touch a", "", "hidden = ['~/*.pem', 'nosuch', 'README']");
        s.write("../a.pem", "made up");
        s.run().ok().says("names nosuch, which does not exist").says("covers README, but git tracks it");
        s.tenure(&["dispatch", "--wait", "--prompt", "Work"]).exits(1).says("would commit its removal");
    }

    fn doctor_proves_each_limit_and_finds_one_that_does_not_hold() {
        let mut s = Scratch::sandboxed("A-1", "", "check = 'cat README'", "network = []");
        s.write("../.ssh/id_made_up", "made up");
        let held = "could not: write outside its tree; read Tenure's state or reach the daemon; read a \
                    hidden file; read keys and logins; signal other processes; reach a host";
        s.tenure(&["doctor"]).ok().prints(held);

        // As a bubblewrap that confines nothing.
        s.put_on_path("bwrap", r#"until [ "$1" = -- ]; do [ "$1" != --chdir ] || cd "$2"; shift; done; shift; exec "$@""#);
        s.tenure(&["doctor"]).exits(1).prints(&held.replace("could not", "could"));
    }
}
