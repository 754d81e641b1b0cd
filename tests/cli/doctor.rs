//! `tenure doctor`: a sound set-up passes, and each probe fails on the fault that it is for.

use serde_json::Value;

use crate::fleet::{WRITES, text};
use crate::harness::{Ran, Scratch, ran};

fn sound() -> Scratch {
    Scratch::project("A-1 A-2", WRITES, "check = 'true'")
}

/// With the leases and the target in `$S/remote.git`.
fn with_remote() -> Scratch {
    let s = Scratch::project(
        "A-1",
        WRITES,
        "check = 'true'\nremote = 'origin'\n[lease]\nstore = 'origin'",
    );
    s.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    s.git(&["remote", "add", "origin", s.root.join("remote.git").to_str().unwrap()]);
    s
}

/// Refuses each update for which the shell's condition on `$old`, `$new` and `$ref` holds.
fn veto(s: &Scratch, condition: &str) {
    s.stand_in("hook", &format!("ref=$1 old=$2 new=$3; if {condition}; then exit 1; fi"));
    s.sh("mkdir -p ../remote.git/hooks; cp ../bin/hook ../remote.git/hooks/update").ok();
}

fn doctor(s: &Scratch) -> Ran {
    s.bare(&["doctor", "--json"])
}

fn with_verdict(ran: &Ran, verdict: &str) -> Vec<Value> {
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    findings.into_iter().filter(|finding| finding["verdict"] == verdict).collect()
}

#[track_caller]
fn assert_only(ran: &Ran, verdict: &str, probe: &str, words: &str) {
    let [finding] = &with_verdict(ran, verdict)[..] else { panic!("{}", ran.stdout) };
    assert!(finding["probe"] == probe && text(&finding["message"]).contains(words), "{finding}");
    assert!(!text(&finding["hint"]).starts_with("remove that cause"), "{finding}");
}

/// That probe alone fails, with these words and a hint of its own.
#[track_caller]
fn assert_fails(ran: Ran, probe: &str, words: &str) {
    assert_only(&ran.exits(1), "failed", probe, words);
}

#[track_caller]
fn assert_warns(ran: Ran, probe: &str, words: &str) {
    assert_only(&ran.ok(), "warning", probe, words);
}

fn remote_refs(s: &Scratch) -> String {
    s.git(&["-C", "../remote.git", "for-each-ref"])
}

#[test]
fn a_sound_set_up_passes_and_is_left_as_it_was_with_its_live_lease() {
    let s = sound();
    s.tenure(&["lease", "claim", "A-1"]).ok();
    let state = || s.sh("git for-each-ref; git status --porcelain; ls -A ../home/run").stdout;
    let before = state();
    let report = s.bare(&["doctor", "--no-rehearsal"]).ok().prints("0 warnings, 0 failures");
    report.prints("8 processes raced 5 times").prints("a killed one was replaced in");
    assert_eq!((state(), s.launches(), s.processes()), (before, String::new(), vec![]));
}

#[test]
fn outside_a_repository_the_host_is_still_probed() {
    let s = Scratch::new();
    let outside = |args| ran(s.bare_command(args).current_dir("/"));
    outside(&["doctor"]).ok().prints("ok    lock-race").prints("skip  repository");
    outside(&["doctor", "--repo", "/"]).exits(2).says("not in a git repository");
}

#[test]
fn an_old_or_broken_git_fails() {
    let s = sound();
    s.stand_in("git", "echo git version 2.38.5");
    assert_fails(doctor(&s), "git", "2.38.5 is too old");
    s.stand_in("git", "echo no developer tools >&2; exit 1");
    assert_fails(doctor(&s), "git", "no developer tools");
}

#[test]
fn a_host_that_is_misconfigured_full_or_damaged_fails() {
    let s = sound();
    for (config, probe, words) in [
        ("max_wrokers = 2", "host", "max_wrokers"),
        ("min_free_disk = '900000TB'", "disk", "min_free_disk"),
        ("min_free_memory = '900TB'", "memory", "min_free_memory"),
        ("guard = ['sh', '-c', 'exit 0']", "guard", "it was allowed"),
        ("guard = ['no-such-guard']", "guard", "cannot be run"),
    ] {
        s.host_config(config);
        assert_fails(doctor(&s), probe, words);
    }
    s.host_config("");
    s.tenure(&["pause"]).ok();
    assert_warns(doctor(&s), "ledger", "paused");
    s.sh("rm ../home/ledger*; echo garbage > ../home/ledger.sqlite").ok();
    assert_fails(doctor(&s), "ledger", "ledger.sqlite");
}

#[test]
fn state_that_is_closed_to_the_user_or_open_to_others_fails() {
    let s = sound();
    for (fault, words) in [
        ("touch ../home/run", "home/run"),
        ("rm ../home/run; mkdir -m 755 ../home/run", "other users can look into"),
        ("chmod 700 ../home/run; chmod o+w tenure.toml", "anyone on this machine can write"),
    ] {
        s.sh(fault).ok();
        assert_fails(doctor(&s), "permissions", words);
    }
}

#[test]
fn a_filesystem_whose_locks_exclude_nobody_or_outlive_their_holder_fails() {
    let s = sound();
    let with_flock = |body: &str| {
        let head = ["errno", "unistd", "sys/file", "sys/syscall"]
            .map(|it| format!("#include <{it}.h>\n"))
            .concat();
        s.write("../flock.c", format!("{head}int flock(int fd, int how) {{ {body} }}\n"));
        s.sh("cc -shared -fPIC -o ../flock.so ../flock.c").ok();
        let mut command = s.bare_command(&["doctor", "--json"]);
        ran(command.env("LD_PRELOAD", s.root.join("flock.so")).current_dir("/"))
    };
    assert_fails(with_flock("return 0;"), "lock-race", "locks do not work");
    // Each process sees its own lock and no other's, as two clients of a server may.
    let private = "errno = EWOULDBLOCK; return how & LOCK_SH ? -1 : 0;";
    assert_fails(with_flock(private), "lock-race", "8 of 8 processes won");
    let outliving = "int answer = syscall(SYS_flock, fd, how);
        if (!answer && (how & LOCK_EX) && !fork()) { close(0); close(1); close(2); pause(); }
        return answer;";
    assert_fails(with_flock(outliving), "lock-takeover", "still keeps others out");
}

#[test]
fn lock_files_that_git_left_are_named_and_not_removed() {
    let s = sound();
    s.sh(
        "mkdir .git/refs/lease; touch -t 202001010000 .git/packed-refs.lock .git/refs/lease/A.lock",
    )
    .ok();
    let report = doctor(&s).prints(".git/refs/lease/A.lock");
    assert_fails(report, "git-locks", ".git/packed-refs.lock");
    assert!(s.repo.join(".git/packed-refs.lock").exists() && s.refs("refs/lease").is_empty());
}

#[test]
fn what_would_stop_a_run_in_this_repository_fails() {
    let s = sound();
    for (work, probe, words) in [
        ("jbos = 2", "config", "jbos"),
        ("target = 'trunk'", "target", "trunk does not exist"),
        ("check = 'test ('", "check", "cannot read `check`"),
        ("copy = ['.env']", "check", ".env"),
        ("[backlog]\npath = 'gone.yml'", "backlog", "gone.yml"),
        ("[lease]\nstore = 'nowhere'", "store", "nowhere"),
    ] {
        s.config(work);
        assert_fails(doctor(&s), probe, words);
    }
    s.config("check = 'no-such-tool test'");
    assert_warns(doctor(&s), "check", "`no-such-tool`, which is not on PATH");
    s.write(".git/refs/lease/A-1", "");
    assert_fails(doctor(&s), "store", "refs/lease/A-1");
}

#[test]
fn a_preset_is_asked_for_its_version_and_only_a_newer_one_for_more() {
    let s = sound();
    s.write("tenure.toml", "agent.use = 'claude'\nwork.check = 'true'");
    assert_fails(doctor(&s), "agent", "not on PATH");
    s.stand_in("claude", "echo 'Cannot find module' >&2; exit 1");
    assert_fails(doctor(&s), "agent", "Cannot find module");
    s.stand_in("claude", "echo '2.1.9 (Claude Code)'");
    assert_warns(doctor(&s), "agent", "2.1.9 is older");
    s.stand_in("claude", "echo 2.10.0");
    assert_warns(doctor(&s), "agent", "so the hook is not proven");
    s.stand_in("claude", r#"echo "$* $ANTHROPIC_API_KEY" >> "$HOME/asked"; echo 2.1.358"#);
    let with_key = ran(s.bare_command(&["doctor", "--json"]).env("ANTHROPIC_API_KEY", "dummy"));
    assert_warns(with_key, "agent", "will not get the ANTHROPIC_API_KEY");
    assert_eq!(s.read("asked"), "--version \n");
}

#[test]
fn a_sound_remote_passes_and_keeps_nothing() {
    let s = with_remote();
    let before = remote_refs(&s);
    s.bare(&["doctor"]).ok().prints("ok    remote-atomic").prints("0 warnings, 0 failures");
    assert_eq!(remote_refs(&s), before);
}

#[test]
fn a_remote_that_refuses_custom_refs_atomic_pushes_or_takeovers_is_reported_and_keeps_nothing() {
    let s = with_remote();
    let before = remote_refs(&s);
    veto(&s, r#"[ "${ref#refs/heads/}" = "$ref" ]"#);
    assert_fails(doctor(&s), "remote-refs", "refused");
    veto(&s, r#"[ "${old#0000000}" = "$old" ] && [ "${new#0000000}" = "$new" ]"#);
    assert_fails(doctor(&s), "lease-takeover", "refused");
    veto(&s, "false");
    s.git(&["-C", "../remote.git", "config", "receive.advertiseAtomic", "false"]);
    assert_warns(doctor(&s), "remote-atomic", "no atomic pushes, so the weaker fence is used");
    assert_eq!(remote_refs(&s), before);
}

#[test]
fn a_remote_that_refuses_deletions_warns_and_one_that_frees_nothing_fails() {
    let s = with_remote();
    veto(&s, r#"[ "${new#0000000}" != "$new" ]"#);
    assert_warns(doctor(&s), "lease-removal", "refuses deletions");
    assert_eq!(s.tenure(&["lease", "list", "--json", "--store", "origin"]).ok().stdout, "[]\n");
    veto(&s, r#"[ "${old#0000000}" = "$old" ] && [ "${ref%-ref}" != "$ref" ]"#);
    assert_fails(doctor(&s), "lease-removal", "cannot be freed");
}

#[test]
fn a_remote_whose_replicas_each_accept_a_claim_fails_the_race() {
    let s = with_remote();
    // From the first race on, each push is served by a replica that has seen no other.
    veto(&s, r#"[ "${ref%-first}" != "$ref" ] && echo > "$S/split" && false"#);
    s.stand_in(
        "replica",
        r#"[ -e "$S/split" ] && export GIT_NAMESPACE=$$; exec git receive-pack "$@""#,
    );
    s.git(&["config", "remote.origin.receivepack", "replica"]);
    let failed = with_verdict(&doctor(&s).exits(1), "failed");
    assert_eq!(failed[0]["probe"], "lease-race", "{failed:?}");
    assert_eq!(failed[0]["message"], "4 of 4 processes won one claim");
}

#[test]
fn a_remote_that_only_lets_us_read_or_a_gh_without_a_login_fails() {
    let s = with_remote();
    s.config("land = 'pr'");
    s.stand_in("gh", "echo 'please run gh auth login' >&2; exit 4");
    assert_fails(doctor(&s), "gh", "gh auth login");
    s.stand_in("gh", "echo []");
    s.stand_in("read-only", "echo 'no write access' >&2; exit 1");
    s.git(&["config", "remote.origin.receivepack", "read-only"]);
    assert_fails(doctor(&s), "push", "no write access");
}
