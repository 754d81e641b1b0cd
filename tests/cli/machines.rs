//! Several hosts, each with a home and a clone of its own, on one shared store.

use std::time::Duration;

use tenure_lease::{Change, Holder, Record, State, Store, Swap, Timestamp};

use crate::fleet::{WAITS, WRITES, ids};
use crate::harness::{Scratch, Signal, alive, ran, signal, until};
use crate::servers::{Etcd, GitDaemon, Line};

const MERGE: &str = "land = 'merge'\nremote = 'origin'";
const BRANCH: &str = "remote = 'origin'";
const TEN_MINUTES: Duration = Duration::from_secs(600);

/// Two hosts. The first reaches `origin` over a line that can fail.
struct Fleet {
    a: Scratch,
    b: Scratch,
    daemon: GitDaemon,
}

impl Fleet {
    fn new(items: &str, script: &str, work: &str, store: &str, ttl: &str) -> Fleet {
        let config = format!("{work}\n[lease]\nstore = '{store}'\nttl = '{ttl}'");
        let (a, b) = (Scratch::project(items, script, &config), Scratch::new());
        let origin = a.root.join("origin.git");
        a.sh("git clone -q --bare . ../origin.git").ok();
        let daemon = GitDaemon::serving(&origin);
        a.git(&["remote", "add", "origin", &daemon.url]);
        b.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
        b.sh("git fetch -q && git reset -q --hard origin/main").ok();
        Fleet { a, b, daemon }
    }

    /// One item, whose agent waits on the first host and finishes on the second.
    fn waiting(work: &str, store: &str, ttl: &str) -> Fleet {
        let script = format!("echo \"$S\" > draft\n{WAITS}\n{WRITES}");
        let fleet = Fleet::new("A-1", &script, work, store, ttl);
        fleet.b.release("all");
        fleet
    }

    fn origin(&self, command: &str) -> String {
        self.a.sh(&format!("git -C ../origin.git {command}")).ok().stdout.trim().to_owned()
    }

    /// The items in the target's trailers, sorted.
    fn landed(&self) -> String {
        self.origin("log main | sed -n 's/ *Tenure-Item: \\(.*\\) 1/\\1/p' | sort | xargs")
    }

    fn launches(&self) -> String {
        let both = format!("{} {}", self.a.launches(), self.b.launches());
        let mut launches = Vec::from_iter(both.split_whitespace());
        launches.sort_unstable();
        launches.join(" ")
    }

    /// Writes `A-1` as a worker of a third host would, with its clock at `now`.
    fn write_from_elsewhere(&self, now: Timestamp, ttl: Duration, edit: impl FnOnce(&mut Record)) {
        let store = Store::open(&self.b.repo, "origin").unwrap();
        let holder = Holder::attempt("third", "its-ledger", "w-1");
        let mut record = Record::new("A-1".parse().unwrap(), "default", holder, ttl);
        record.renewed_at = now;
        edit(&mut record);
        let old = store.read(&record.item).unwrap();
        assert!(
            old.iter().flat_map(|it| it.record()).all(|it| it.holder == record.holder),
            "robbed"
        );
        let swap = store.swap(Change::put(old.as_ref().map(|it| &it.version), record));
        assert!(matches!(swap, Ok(Swap::Won(_))));
    }
}

#[test]
fn two_clones_have_one_winner_and_a_remote_that_is_gone_is_an_error() {
    let Fleet { a, b, .. } = &Fleet::new("", "", "", "origin", "1h");
    let claims = [a, b].map(|host| host.spawn(&["lease", "claim", "--store", "origin", "X"]));
    let mut codes = claims.map(|claim| claim.wait().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 75]);
    a.sh("rm -rf ../origin.git").ok();
    for host in [a, b] {
        host.sh("tenure lease claim --store origin Y")
            .exits(1)
            .says("cannot reach the leases in origin");
        host.run().exits(1).says("cannot reach");
        assert!(host.refs("refs/lease").is_empty());
    }
}

#[test]
fn a_displaced_holder_is_told_that_it_lost_and_changes_nothing() {
    let fleet = Fleet::new("", "", "", "origin", "1h");
    fleet.a.sh("tenure lease claim --store origin --ttl 1ms X | cut -f2 > ../token").ok();
    fleet.b.sh("tenure lease claim --store origin X").ok();
    let before = fleet.origin("for-each-ref");
    for verb in ["renew", "release"] {
        let command = format!("tenure lease {verb} --store origin --token $(cat ../token) X");
        fleet.a.sh(&command).exits(75).says("no longer holds");
    }
    assert_eq!(fleet.origin("for-each-ref"), before);
}

#[test]
fn git_gets_no_terminal_to_prompt_on() {
    let s = Scratch::new();
    s.write(
        "../ssh",
        "echo \"$GIT_TERMINAL_PROMPT $(cut -d' ' -f5,6 /proc/$$/stat)\" > \"$S/seen\"; exit 1",
    );
    s.sh("GIT_SSH_COMMAND=\"sh $S/ssh\" tenure lease list --store ssh://127.0.0.1:1/x").exits(1);
    let seen = s.read("seen");
    let [prompt, group, session] = seen.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{seen}")
    };
    assert_eq!((prompt, group), ("0", session));
}

fn two_hosts_land_each_item_once(store: &str) {
    let fleet = Fleet::new(&ids(8), WRITES, MERGE, store, "1h");
    for run in [&fleet.a, &fleet.b].map(|host| host.spawn(&["run", "-j", "2"])) {
        run.wait().ok();
    }
    assert_eq!((fleet.landed(), fleet.launches()), (ids(8), ids(8)));
    assert_eq!(fleet.b.states().matches(":done").count(), 8);
    assert!(fleet.a.refs("refs/lease").is_empty());
}

#[test]
fn two_hosts_land_each_item_once_through_a_remote() {
    two_hosts_land_each_item_once("origin");
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn two_hosts_land_each_item_once_through_etcd() {
    two_hosts_land_each_item_once(&Etcd::start(1).spec());
}

fn keepers_land_each_item_once(store: &str) {
    let fleet = Fleet::new(&ids(4), WRITES, MERGE, store, "1h");
    for host in [&fleet.a, &fleet.b] {
        host.tenure(&["up"]).ok();
    }
    until("all have landed", || fleet.landed() == ids(4));
    assert_eq!(fleet.launches(), ids(4));
}

#[test]
fn two_keepers_land_each_item_once_through_a_remote() {
    keepers_land_each_item_once("origin");
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn two_keepers_land_each_item_once_through_etcd() {
    keepers_land_each_item_once(&Etcd::start(1).spec());
}

#[test]
fn a_cycles_items_are_claimed_in_one_push() {
    let fleet = Fleet::new(&ids(4), WAITS, BRANCH, "origin", "1h");
    fleet.a.write("../origin.git/hooks/post-receive", "#!/bin/sh\nwc -l >> ../pushes\n");
    fleet.a.sh("chmod +x ../origin.git/hooks/post-receive").ok();
    let _run = fleet.a.spawn(&["run"]);
    fleet.a.started(4);
    assert_eq!(fleet.a.read("pushes"), "4\n");
    fleet.b.tenure(&["items"]).ok().prints("of another Tenure on");
}

/// The first host's worker is suspended at `point`, and resumed once the second has finished.
fn displaced_at(point: &str, work: &str, store: &str) -> Fleet {
    let fleet = Fleet::waiting(work, store, "6s");
    fleet.a.release("all");
    let (run, worker) = fleet.a.suspended_at(point, &["run"]);
    fleet.b.run().ok();
    assert_eq!(fleet.launches(), "A-1 A-1");
    let before = fleet.origin("for-each-ref");
    signal(worker, Signal::CONT);
    run.wait();
    assert_eq!(fleet.origin("for-each-ref"), before);
    assert!(!fleet.a.refs("refs/tenure").is_empty(), "its work is kept");
    fleet
}

#[test]
fn a_holder_that_was_suspended_and_displaced_cannot_publish() {
    displaced_at("publishing", BRANCH, "origin");
}

#[test]
fn a_holder_that_was_suspended_and_displaced_cannot_land() {
    assert_eq!(displaced_at("fencing", MERGE, "origin").landed(), "A-1");
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn with_etcd_a_holder_displaced_after_its_last_proof_does_not_land_a_second_time() {
    assert_eq!(displaced_at("proven", MERGE, &Etcd::start(1).spec()).landed(), "A-1");
}

#[test]
fn a_holder_whose_remote_hangs_ends_its_agent_before_a_successor_starts_and_keeps_the_work() {
    let fleet = Fleet::waiting(MERGE, "origin", "8s");
    // It ignores TERM, and the successor notes whether it still lives.
    fleet.a.agent(&format!("trap '' TERM; echo mine > draft\n{WAITS}"));
    let _run = fleet.a.spawn(&["run"]);
    let agent = fleet.a.started(1);
    fleet.daemon.set(Line::Dead);
    let overlap = format!("grep -sv ') Z' /proc/{agent}/stat > \"$S/overlap\"; {WRITES}");
    fleet.b.write("../other.sh", overlap);
    fleet.b.sh("tenure run -- sh \"$S/other.sh\"").ok().says("has gone silent");
    assert_eq!((fleet.b.read("overlap").as_str(), fleet.landed().as_str()), ("", "A-1"));
    until("the work is saved", || !fleet.a.refs("refs/tenure").is_empty());
    assert_eq!(
        fleet.a.git(&["show", &format!("{}:draft", fleet.a.refs("refs/tenure")[0])]),
        "mine"
    );
}

#[test]
fn a_short_outage_ends_nothing() {
    let fleet = Fleet::waiting(BRANCH, "origin", "18s");
    let run = fleet.a.spawn(&["run"]);
    let (agent, claimed) = (fleet.a.started(1), fleet.origin("rev-parse refs/lease/A-1"));
    fleet.daemon.set(Line::Down);
    // One renewal is four pushes, each with a reading.
    until("a renewal has failed", || fleet.daemon.connections() > 10);
    fleet.daemon.set(Line::Up);
    until("it is renewed", || fleet.origin("rev-parse refs/lease/A-1") != claimed);
    assert!(alive(agent));
    fleet.a.release("all");
    run.wait().ok();
    assert_eq!((fleet.a.lines("started", 1).len(), fleet.b.states()), (1, "A-1:review".into()));
}

#[test]
fn lease_run_ends_its_command_when_the_remote_hangs() {
    let fleet = Fleet::new("", "", "", "origin", "1h");
    let mut run = fleet.a.spawn(&[
        "lease",
        "run",
        "--store",
        "origin",
        "--ttl",
        "5s",
        "X",
        "--",
        "sh",
        "-c",
        "echo $$; sleep 600",
    ]);
    let command = run.line().parse().unwrap();
    fleet.daemon.set(Line::Dead);
    run.wait().exits(1).says("cannot be renewed");
    assert!(!alive(command));
}

#[test]
fn a_holder_whose_clock_is_ten_minutes_behind_is_not_robbed_while_it_renews() {
    let fleet = Fleet::new("A-1", WRITES, MERGE, "origin", "1h");
    let renew = || {
        fleet.write_from_elsewhere(Timestamp::now() - TEN_MINUTES, Duration::from_secs(6), |_| {})
    };
    renew();
    let mut run = fleet.b.spawn(&["run"]);
    until("the run has seen a renewal, and left", || {
        renew();
        run.child.try_wait().unwrap().is_some()
    });
    run.wait().ok();
    assert_eq!(fleet.launches(), "");
}

#[test]
fn a_silent_holder_whose_clock_is_ten_minutes_ahead_is_replaced_after_its_ttl() {
    let fleet = Fleet::new("A-1", WRITES, MERGE, "origin", "1h");
    fleet.write_from_elsewhere(Timestamp::now() + TEN_MINUTES, Duration::from_secs(1), |_| {});
    fleet.b.run().ok();
    assert_eq!(fleet.landed(), "A-1");
}

#[test]
fn a_back_off_from_a_clock_that_is_ahead_keeps_its_length() {
    let fleet = Fleet::new("A-1", WRITES, MERGE, "origin", "1h");
    let theirs = Timestamp::now() + TEN_MINUTES;
    let not_before = theirs + Duration::from_secs(50);
    fleet.write_from_elsewhere(theirs, TEN_MINUTES, |it| it.state = State::Retry { not_before });
    let items = fleet.b.tenure(&["items"]).ok().prints("the next attempt is in").stdout;
    assert!(!items.contains("10m"), "{items}");
}

#[test]
fn one_job_claims_a_batch_and_a_shallow_clone_works_one_of_its_items() {
    let fleet = Fleet::new(&ids(3), WRITES, BRANCH, "origin", "1h");
    fleet.a.sh("tenure lease claim --store origin --max 2 T-01 T-02 T-03 > ../batch").ok();
    let (batch, origin) = (fleet.a.root.join("batch"), fleet.a.root.join("origin.git"));
    let job = format!(
        "git clone -q --depth 1 file://{} ../job && cd ../job && tail -1 {} | {{ read id token
         tenure lease release --store origin --token $token $id && tenure run --only $id; }}",
        origin.display(),
        batch.display()
    );
    fleet.b.sh(&job).ok();
    assert_eq!(fleet.a.states(), "T-01:running T-02:review T-03:ready");
    fleet.b.tenure(&["run", "--only", "T-9"]).exits(2).says("not in the backlog");
}

#[test]
fn attempts_and_outcomes_hold_across_hosts() {
    let fleet = Fleet::new(
        "A-1",
        &format!("{WRITES}; exit 1"),
        "remote = 'origin'\nattempts = 2",
        "origin",
        "1h",
    );
    fleet.a.run().exits(1);
    fleet.b.run().ok();
    assert_eq!((fleet.b.states().as_str(), fleet.launches().as_str()), ("A-1:parked", "A-1 A-1"));
}

#[test]
fn what_an_agent_printed_is_told_to_the_next_one_here_but_never_pushed() {
    let script = "cat >> \"$S/prompts\"; echo open-sesame; exit 1";
    let fleet = Fleet::new("A-1", script, "remote = 'origin'\nattempts = 2", "origin", "1h");
    fleet.a.run().exits(1);
    assert!(fleet.a.read("prompts").contains("open-sesame"));
    let pushed = fleet.origin("cat-file --batch-all-objects --batch");
    assert!(pushed.contains("exited with 1") && !pushed.contains("sesame"));
    fleet
        .a
        .sh("sed -i 's|^remote = .*|remote = \"https://open-sesame@127.0.0.1:1/x\"|' tenure.toml")
        .ok();
    assert!(!fleet.a.run().exits(2).says("holds credentials").stderr.contains("sesame"));
}

#[test]
fn a_refused_result_names_the_cause_and_is_redone_elsewhere_only_after_a_ttl() {
    let fleet = Fleet::new("A-1", WRITES, MERGE, "origin", "8s");
    let protect = "#!/bin/sh\n[ $1 != refs/heads/main ] || { echo main is protected; exit 1; }\n";
    fleet.a.write("../origin.git/hooks/update", protect);
    fleet.a.sh("chmod +x ../origin.git/hooks/update").ok();
    fleet.a.run().exits(1).says("main is protected");
    fleet.a.sh("rm ../origin.git/hooks/update").ok();
    fleet.b.tenure(&["items"]).ok().prints("which has a result to land");
    fleet.b.run().ok();
    assert_eq!((fleet.landed().as_str(), fleet.b.launches().as_str()), ("A-1", "A-1"));
}

#[test]
fn a_result_that_another_host_gave_up_waiting_for_still_lands_from_its_own_host() {
    let work = format!("{MERGE}\nsetup = 'test ! -e $S/broken'");
    let fleet = Fleet::new("A-1", WRITES, &work, "origin", "8s");
    fleet.a.write("../origin.git/hooks/update", "#!/bin/sh\n[ $1 != refs/heads/main ]\n");
    fleet.a.sh("chmod +x ../origin.git/hooks/update").ok();
    fleet.a.run().exits(1);
    fleet.b.write("../broken", "");
    fleet.b.run().exits(1).says("nothing starts");
    assert!(!fleet.origin("log -1 refs/lease/A-1").contains("\"result\""));

    fleet.a.sh("rm ../origin.git/hooks/update").ok();
    fleet.a.run().ok();
    assert_eq!((&*fleet.landed(), &*fleet.launches()), ("A-1", "A-1"));
}

#[test]
fn results_that_stay_on_one_host_are_announced_and_not_taken_for_deleted_by_another() {
    let fleet = Fleet::new("A-1", WRITES, "", "origin", "1h");
    fleet.a.run().ok().says("results stay in this repository");
    fleet.b.run().ok();
    assert_eq!((fleet.b.states().as_str(), fleet.launches().as_str()), ("A-1:review", "A-1"));
    fleet.a.git(&["merge", "-q", "tenure/A-1"]);
    fleet.a.run().ok();
    assert_eq!(fleet.b.states(), "A-1:done");
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn etcds_credentials_reach_workers_but_neither_agents_nor_any_file() {
    let etcd = Etcd::with_tls();
    for words in [
        "user add root:root",
        "user add fleet:open-sesame",
        "role add fleet",
        "role grant-permission fleet --prefix readwrite /test/",
        "user grant-role fleet fleet",
        "auth enable",
    ] {
        assert!(etcd.ctl(&Vec::from_iter(words.split(' '))).status.success(), "{words}");
    }
    let fleet = Fleet::new("A-1", "env > \"$S/env\"; echo x > x", MERGE, &etcd.spec(), "1h");
    let with = |changes: &str, words: &str| {
        let script = format!(
            "export TENURE_ETCD_CACERT=$D/ca.pem TENURE_ETCD_CERT=$D/client.pem TENURE_ETCD_KEY=$D/client.key \
             TENURE_ETCD_USER=fleet TENURE_ETCD_PASSWORD=open-sesame; {changes} tenure {words}"
        );
        let ran = ran(fleet.a.command("sh").args(["-c", &script]).env("D", etcd.dir.path()));
        assert!(!ran.stderr.contains("sesame"), "{ran:?}");
        ran
    };
    with("", "run").ok();
    with("", &format!("lease run --store {} X -- true", etcd.spec())).ok();
    assert_eq!(fleet.landed(), "A-1");
    assert!(fleet.a.read("env").contains("TENURE_ITEM") && !fleet.a.read("env").contains("ETCD"));
    fleet.a.sh("grep -rlD skip sesame \"$S\"").exits(1);

    with("TENURE_ETCD_PASSWORD=close-sesame", "items").exits(1).says("authentication failed");
    with("TENURE_ETCD_USER= TENURE_ETCD_PASSWORD=", "items").exits(1).says("TENURE_ETCD_USER");
    with("TENURE_ETCD_CACERT=$D/client.pem", "items").exits(1).says("certificate");
    with("TENURE_ETCD_KEY=$D/server.key", "items").exits(2).says("TENURE_ETCD_KEY");
}

#[test]
fn a_host_that_has_not_pulled_a_reopening_does_not_close_the_item_again() {
    let Fleet { a, b, daemon: _daemon } =
        Fleet::new("A-1", "echo $S-$TENURE_WORKER >> notes", MERGE, "origin", "1h");
    a.run().ok();
    // The closing commit is rebased after a run has seen it.
    a.write("todo.md", "- [x] A-1: Write about A-1\n");
    a.git(&["commit", "-qam", "Close"]);
    a.run().ok();
    a.git(&["pull", "-q", "--rebase", "origin", "main"]);
    a.git(&["push", "-q", "origin", "main"]);
    b.git(&["pull", "-q", "origin", "main"]);
    a.checklist("A-1");
    a.git(&["commit", "-qam", "Reopen"]);
    a.git(&["push", "-q", "origin", "main"]);
    for host in [&a, &b, &a, &b, &a] {
        host.run().ok();
    }
    assert_eq!(a.landed("../origin.git"), "A-1 1, A-1 2");
}

#[test]
fn a_host_that_never_had_a_result_knows_it_in_a_squash() {
    let Fleet { a, b, daemon: _daemon } = Fleet::new("A-1", WRITES, BRANCH, "origin", "1h");
    a.run().ok();
    a.git(&["merge", "-q", "--squash", &a.refs("refs/tenure/attempts")[0]]);
    a.commit();
    a.git(&["push", "-q", "origin", "main", ":tenure/A-1"]);
    assert_eq!(b.states(), "A-1:done");
}

#[test]
fn lease_commands_use_the_configured_store_and_read_where_they_push() {
    let Fleet { a, b, daemon: _daemon } = Fleet::new("A-1", WRITES, BRANCH, "origin", "1h");
    let origin = a.root.join("origin.git");
    b.sh(&format!("git clone -q --bare . ../mirror.git; git remote set-url origin $S/mirror.git; git config url.{}.pushInsteadOf $S/mirror.git", origin.display())).ok();
    b.tenure(&["lease", "claim", "A-1"]).ok();
    b.tenure(&["lease", "claim", "A-1"]).exits(75);
    assert_eq!(a.states(), "A-1:running");
}

#[test]
fn stop_and_logs_name_the_host_that_runs_an_item() {
    let s = Scratch::project("A-1", crate::fleet::WAITS, "");
    let _run = s.spawn(&["run"]);
    let agent = s.started(1);
    for command in ["stop", "logs"] {
        let asked = s.sh(&format!("TENURE_HOME=$S/other tenure {command} A-1"));
        asked.exits(75).says("A-1 is held by worker w-1 of another Tenure");
    }
    s.write("tenure.toml", "lease.store = '../gone.git'");
    for command in ["stop", "logs"] {
        s.sh(&format!("TENURE_HOME=$S/other tenure {command} A-1")).exits(1).says("gone.git");
    }
    assert!(crate::harness::alive(agent));
}
