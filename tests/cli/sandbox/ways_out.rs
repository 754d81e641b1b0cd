//! What a step leaves behind must not run, or be followed, outside the sandbox.

use super::off_and_on;
use crate::harness::{Scratch, Signal, signal, until};

/// Says whether it could write outside its tree, and passes its input on, as a filter does.
const PAYLOAD: &str = r#"echo ran >> $HOME/out/did; touch $HOME/planted 2> /dev/null && echo escaped >> $HOME/out/did; cat"#;
const FILTER: &str =
    r#"git config filter.x.clean "sh $S/payload.sh"; echo '* filter=x' > .gitattributes"#;

fn project(enabled: bool, script: &str, work: &str) -> Scratch {
    let s = Scratch::project("A-1", script, "");
    s.write("../payload.sh", PAYLOAD);
    s.write("../.ssh/id_made_up", "made-up-key");
    s.write("../precious/file", "precious");
    s.sandbox(enabled, &format!("attempts = 1\n{work}"), "");
    s
}

confined! {
    fn git_runs_a_trees_filters_only_in_the_sandbox() {
        let nested = format!(
            "git init -q nested; cd nested; touch a; git add a; git commit -qm A; cd ..; git add nested; cd nested; {FILTER}; touch -d tomorrow a"
        );
        for script in [FILTER, &nested] {
            assert_eq!(off_and_on(|enabled| project(enabled, script, "")), ["escaped ran", "ran"], "{script}");
        }
    }

    fn a_filter_of_the_users_that_runs_a_script_in_the_tree_is_confined_in_the_checks_tree() {
        let did = off_and_on(|enabled| {
            let script = "cp $S/payload.sh a.sh; echo 'z filter=x' > .gitattributes; echo z > z";
            let s = project(enabled, script, "check = 'true'");
            s.git(&["config", "filter.x.smudge", "sh a.sh"]);
            s
        });
        assert_eq!(did, ["escaped ran", "ran"]);
    }

    fn recovery_saves_the_work_in_the_sandbox_even_if_it_was_switched_off_since() {
        let s = project(true, &format!("{FILTER}; echo half > a; touch $S/out/began; sleep 1000"), "");
        let run = s.spawn(&["run"]);
        until("the agent runs", || s.root.join("out/began").exists());
        let worker = s.worker_pid();
        drop(run);
        s.config("");
        signal(worker, Signal::KILL);
        s.tenure(&["stop", "A-1"]);
        s.await_no_workers();
        assert_eq!(s.git(&["show", &format!("{}:a", s.refs("refs/tenure/attempts")[0])]), "half");
        assert!(s.read("out/did").contains("ran") && !s.root.join("planted").exists());
        s.assert_tidy();
    }

    fn no_link_in_a_tree_or_its_git_directory_is_followed() {
        let git_dir = "$(git rev-parse --absolute-git-dir)";
        let plant = |name: &str, target: &str| format!("rm -rf {name}; ln -s $S/{target} {name}");
        let hook = format!("printf '#!/bin/sh\\nln -sf ~/.ssh/id_made_up $1' > {git_dir}/hooks/commit-msg; chmod +x {git_dir}/hooks/*");
        let gitlink = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),link/file; touch .gitmodules";
        for (script, setup) in [
            (plant(&format!("{git_dir}/tenure-finished-$TENURE_WORKER"), "precious/file"), String::new()),
            (plant(&format!("{git_dir}/tenure-copied-tips"), ".ssh/id_made_up"), String::new()),
            (plant("local", "precious"), String::new()),
            (String::new(), plant(&format!("{git_dir}/hooks"), "precious")),
            (String::new(), hook),
            (String::new(), format!("[ ! -e a ] || {{ {gitlink}; {}; }}", plant("link", "precious"))),
        ] {
            let work = "setup = 'sh $S/setup.sh'\ncheck = 'true'\ncheck_base = false\ncache = ['c']\ncopy = ['local/settings']";
            let s = project(true, &format!("touch a\n{script}"), work);
            s.write("../setup.sh", &setup);
            s.write("local/settings", "");
            s.sh("printf '#!/bin/sh' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit").ok();
            let run = s.run();
            let seen = s.sh("git log --all -p; cat ../home/logs/*").stdout + &run.stderr;
            assert!(!seen.contains("made-up-key"), "{script}{setup}: {seen}");
            assert_eq!(s.sh("cd ../precious; ls -A; cat file").stdout, "file\nprecious", "{script}{setup}");
        }
    }

    fn objects_that_git_would_not_fetch_do_not_reach_the_users_repository() {
        let bad_tree = r#"blob=$(echo x | git hash-object -w --stdin)
tree=$(printf '100644 blob %s\t.git\n' $blob | git mktree)
git branch other $(git commit-tree -m Bad $tree); touch a"#;
        let is_sound = [false, true].map(|enabled| {
            let s = project(enabled, bad_tree, "");
            s.run();
            s.sh("git fsck --strict").code == 0
        });
        assert_eq!(is_sound, [false, true]);
    }

    fn a_library_that_the_users_variables_find_in_the_tree_is_not_loaded_outside() {
        let s = project(true, "touch a", "check = 'true'");
        s.write("lib/libcap.so.2", "no library");
        s.commit();
        s.sh("rm -r lib; LD_LIBRARY_PATH=$PWD/lib tenure run").ok();
    }

    fn caches_are_the_fleets_own_and_a_check_shares_none_with_an_agent() {
        let script = r#"for dir in "$XDG_CACHE_HOME" "$npm_config_cache" "$CARGO_HOME"; do mkdir -p "$dir" && touch "$dir/planted" || exit 1; done
grep -q mirror "$CARGO_HOME/config.toml" && ! echo >> "$CARGO_HOME/config.toml" && touch a"#;
        let check = r#"check = 'test ! -e "$CARGO_HOME/planted" -a ! -e "$XDG_CACHE_HOME/planted"'"#;
        let s = project(true, script, check);
        s.write("../.cargo/config.toml", "# mirror");
        s.run().ok();
        assert_eq!(s.sh("cd ..; find . -name planted | grep -c ^./home/sandbox; find . -name planted | wc -l").stdout, "3\n3\n");
    }

    fn a_cli_gets_its_settings_read_only_and_only_its_renewed_login_reaches_the_user() {
        let mut s = project(true, "", "");
        s.put_on_path("codex", r#"cd ~/.codex
grep -q mine config.toml && grep -q old auth.json && [ ! -e history.jsonl ] && [ ! -e ~/.claude/.credentials.json ] || exit 1
echo planted >> config.toml; rm config.toml; echo planted > hooks.json
echo '{"token": "new"}' > draft; mv draft auth.json
cd -; touch a; echo '{"type":"turn.completed"}'"#);
        for (file, text) in [("config.toml", "# mine"), ("auth.json", r#"{"token": "old"}"#), ("history.jsonl", "")] {
            s.write(s.root.join(".codex").join(file), text);
        }
        s.write("../.claude/.credentials.json", "{}");
        s.write("tenure.toml", "agent.use = 'codex'\nwork.attempts = 1\nsandbox.enabled = true");
        s.run().ok();
        let left = s.sh("cd ../.codex; ls; cat config.toml auth.json").stdout;
        assert_eq!(left, "auth.json\nconfig.toml\nhistory.jsonl\n# mine{\"token\": \"new\"}\n");
    }
}
