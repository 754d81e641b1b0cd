//! `tenure lease run`.

use super::{claim, intercepting, lease, listed};
use crate::harness::{Running, Scratch, Signal, alive, ran, signal, until};

/// Returns the wrapper and the pid of its command, once that runs.
fn holding(s: &Scratch, ttl: &str) -> (Running, u32) {
    let mut run =
        s.spawn(&["lease", "run", "--ttl", ttl, "X", "--", "sh", "-c", "echo $$; exec sleep 600"]);
    let pid = run.line().parse().unwrap();
    (run, pid)
}

#[test]
fn the_command_runs_under_the_lease_and_its_status_is_passed_on() {
    let s = Scratch::new();
    let inside = r#"'tenure lease run X -- echo twice; tenure lease renew --token "$TENURE_TOKEN" "$TENURE_ITEM" && exit 7'"#;
    assert_eq!(
        lease(&s, &format!("run X -- sh -c {inside}")).exits(7).says("X is held by pid").stdout,
        ""
    );
    assert!(listed(&s).is_empty());
    lease(&s, "run X -- no-such-program").exits(127);
    assert!(listed(&s).is_empty());
}

#[test]
fn the_commands_words_and_the_options_reach_it_unchanged() {
    let s = Scratch::new();
    let script = r#"cd .. && tenure lease run --repo repo --logbook=-book -x -- \
        sh -c 'printf "%s|" "$TENURE_ITEM" "$@"; cat ./-book' sh -- --repo '' 'a b'"#;
    s.sh(script).ok().prints("-x|--|--repo||a b|").prints("- id: \"-x\"");
    assert!(s.read("-book").ends_with("[]\n"));
}

#[test]
fn a_command_whose_lease_is_lost_before_it_starts_never_runs() {
    let s = Scratch::new();
    let rob = r#"git "$@"; git update-ref refs/lease/X HEAD"#;
    let run = ran(&mut intercepting(&s, "update-ref", rob, "tenure lease run X -- echo ran"));
    assert_eq!(run.exits(75).says("was lost").stdout, "");
}

#[test]
fn it_renews_while_the_command_runs_and_releases_after_a_signal() {
    let s = Scratch::new();
    let (run, _) = holding(&s, "400ms");
    let first = listed(&s).remove(0);
    until("it is renewed", || listed(&s)[0]["renewed_at"] != first["renewed_at"]);
    run.signal(Signal::TERM);
    run.wait().exits(143);
    assert!(listed(&s).is_empty());
}

#[test]
fn a_lost_lease_ends_the_command_and_leaves_the_successor_alone() {
    let s = Scratch::new();
    let (run, command) = holding(&s, "60m");
    lease(&s, "release --force X").ok();
    let successor = claim(&s, "X");
    run.wait().exits(75).says("was lost");
    assert!(!alive(command));
    lease(&s, &format!("renew --token {successor} X")).ok();
}

#[test]
fn a_lease_that_cannot_be_renewed_ends_the_command() {
    let s = Scratch::new();
    let (run, command) = holding(&s, "400ms");
    s.sh("mv .git ../moved").ok();
    run.wait().exits(1).says("cannot be renewed");
    assert!(!alive(command));
}

#[test]
fn killing_only_the_wrapper_frees_nothing() {
    let s = Scratch::new();
    let (wrapper, command) = holding(&s, "60m");
    drop(wrapper);
    lease(&s, "claim X").exits(75).says(&format!("pid {command}"));
    signal(command, Signal::KILL);
    until("the command is dead", || !alive(command));
    claim(&s, "X");
}

#[test]
fn a_lost_lease_ends_the_commands_orphans_and_no_bystander() {
    let s = Scratch::new();
    let script = "sleep 600 >&- 2>&- & echo $!; \
        exec tenure lease run X -- sh -c '(sleep 600 >&- 2>&- & echo $!); exec sleep 600'";
    let mut run = Running::start(s.command("sh").args(["-c", script]));
    let (bystander, orphan) = (run.line().parse().unwrap(), run.line().parse().unwrap());
    lease(&s, "release --force X").ok();
    until("the wrapper has ended", || !alive(run.pid()));
    assert_eq!((alive(bystander), alive(orphan)), (true, false));
}

#[test]
fn after_term_the_item_is_held_until_the_commands_children_have_ended() {
    let s = Scratch::new();
    s.write("child", "trap 'echo >\"$S/heard\"' TERM; echo $$; while :; do sleep 0.05; done");
    let mut run = s.spawn(&["lease", "run", "X", "--", "sh", "-c", "sh child; :"]);
    let child = run.line().parse().unwrap();
    run.signal(Signal::TERM);
    until("the child hears of it", || s.root.join("heard").exists() || !alive(run.pid()));
    lease(&s, "claim X").exits(75);
    // It goes on regardless, until the KILL.
    run.wait().exits(143);
    assert!(!alive(child));
    claim(&s, "X");
}

#[test]
fn orphans_that_end_are_reaped_while_the_command_runs() {
    let s = Scratch::new();
    let script = "(sleep 0.1 & echo $!); exec sleep 600";
    let mut run = s.spawn(&["lease", "run", "--ttl", "2s", "X", "--", "sh", "-c", script]);
    let orphan = std::path::Path::new("/proc").join(run.line());
    until("it is reaped", || !orphan.exists());
}

#[test]
fn a_corrupt_logbook_does_not_end_a_command_whose_lease_is_renewed() {
    let s = Scratch::new();
    let script = "echo 'not: a list' > ../book.yml; sleep 3; exit 7";
    lease(&s, &format!("run --ttl 2s --logbook ../book.yml X -- sh -c \"{script}\""))
        .exits(7)
        .says("cannot read the logbook");
    assert!(listed(&s).is_empty());
}

#[test]
fn an_unknown_option_is_not_taken_for_the_id() {
    assert_eq!(lease(&Scratch::new(), "run --json -- echo ran").exits(2).stdout, "");
}
