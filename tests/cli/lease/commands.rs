//! Claiming, renewing, releasing, listing and sweeping.

use serde_json::json;

use super::{claim, forge, ids, lease, listed, overtaken, sleeper};
use crate::harness::{Ran, Running, Scratch, alive};

#[test]
fn a_token_renews_and_releases_its_own_claim_and_no_other() {
    let s = Scratch::new();
    let token = claim(&s, "--role docs DOC-020");
    let before = listed(&s).remove(0);
    assert_eq!((&before["role"], &before["ref"]), (&json!("docs"), &json!("refs/lease/DOC-020")));
    assert_eq!((&before["state"], &before["owner"]), (&json!("held"), &json!(null)));
    lease(&s, "claim DOC-020")
        .exits(75)
        .says("DOC-020 is held by a detached claim (role docs, 59m");
    lease(&s, "renew --token other DOC-020").exits(75);
    lease(&s, "release --token other DOC-020").exits(75);
    assert_eq!(listed(&s)[0], before);

    lease(&s, &format!("renew --token {token} DOC-020")).ok();
    let after = listed(&s).remove(0);
    assert!(after["claimed_at"] == before["claimed_at"] && after["free_at"] != before["free_at"]);
    lease(&s, &format!("release --token {token} DOC-020")).ok();
    lease(&s, &format!("release --token {token} DOC-020")).exits(75);
    assert_eq!(s.git(&["for-each-ref", "refs/lease"]), "");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn sixteen_claimers_have_one_winner_in_each_of_a_hundred_rounds() {
    let s = Scratch::new();
    let me = std::process::id().to_string();
    for round in 0..100 {
        let id = format!("item-{round}");
        let racers =
            Vec::from_iter((0..16).map(|_| s.spawn(&["lease", "claim", "--owner", &me, &id])));
        let (won, lost): (Vec<Ran>, _) =
            racers.into_iter().map(Running::wait).partition(|it| it.code == 0);
        assert_eq!(won.len(), 1, "round {round}");
        for loser in lost {
            assert_eq!(loser.exits(75).says(&format!("held by pid {me}")).stdout, "");
        }
    }
}

#[test]
fn callers_with_the_same_list_split_it() {
    let s = Scratch::new();
    let all = Vec::from_iter((10..50).map(|n| n.to_string()));
    let args = Vec::from_iter(
        ["lease", "claim", "--max", "5"].into_iter().chain(all.iter().map(|id| &**id)),
    );
    let callers = Vec::from_iter((0..8).map(|_| s.spawn(&args)));
    let shares = Vec::from_iter(callers.into_iter().map(|caller| caller.wait().ok()));
    let mut won = Vec::from_iter(shares.iter().flat_map(ids));
    won.sort_unstable();
    assert_eq!(won, all);
    s.tenure(&args).exits(75).says("and 35 more");
}

#[test]
fn ids_come_back_as_they_were_given() {
    let (s, long) = (Scratch::new(), "é ".repeat(66));
    let given =
        ["a/b", "a", "A", "Cargo.lock", "v1..2", "$(touch x) y", "-n", "日本語", "\x1b[2J", &long];
    assert_eq!(
        ids(&s.tenure(&[&["lease", "claim", "--"], &given[..], &["a"]].concat()).ok()),
        given
    );
    assert_eq!(listed(&s).len(), given.len());
    assert!(!lease(&s, "list").ok().stdout.contains('\x1b'));
}

#[test]
fn a_sweep_with_no_ttl_frees_the_detached_and_the_dead_but_no_live_owner() {
    let s = Scratch::new();
    let (live, dead) = (sleeper(&s), sleeper(&s));
    claim(&s, "detached");
    claim(&s, &format!("--ttl 0s --owner {} live", live.pid()));
    claim(&s, &format!("--owner {} dead", dead.pid()));
    drop(dead);
    assert_eq!(lease(&s, "reclaim").ok().stdout, "dead\tdead\n");
    assert_eq!(lease(&s, "reclaim --ttl 0s").ok().stdout, "detached\texpired\n");
    lease(&s, "list").ok().prints(&format!("pid {}", live.pid())).prints("alive");
    lease(&s, "release --force live").ok().says("which was held by pid");
    lease(&s, "release --force live").ok().says("already free");
}

#[test]
fn a_sweep_spares_a_lease_that_was_renewed_after_it_was_judged() {
    let s = Scratch::new();
    let renew = format!("renew --token {} X", claim(&s, "X"));
    forge(&s, "X", |record| record["renewed_at"] = json!("2020-01-01T00:00:00Z"));
    let sweep =
        overtaken(&s, "update-ref", "tenure lease reclaim", || drop(lease(&s, &renew).ok()));
    assert_eq!((sweep.ok().stdout.as_str(), listed(&s).len()), ("", 1));
}

#[test]
fn a_stranger_with_the_holders_pid_keeps_no_lease_and_gets_no_signal() {
    let s = Scratch::new();
    let stranger = sleeper(&s);
    claim(&s, &format!("--owner {} X", stranger.pid()));
    forge(&s, "X", |record| {
        (record["holder"]["start"], record["holder"]["serial"]) = (json!(1), json!(1))
    });
    claim(&s, "X");
    assert!(alive(stranger.pid()));
}

#[test]
fn a_holder_that_cannot_be_seen_keeps_its_lease_for_its_ttl() {
    let s = Scratch::new();
    for (id, elsewhere) in [
        ("namespace", json!({"pid_ns": 1})),
        ("host", json!({"boot": "b", "host": "h", "machine": "m"})),
    ] {
        // From here its pid is absent, as that of a live process elsewhere would be.
        claim(&s, &format!("--owner $$ {id}"));
        let elsewhere = elsewhere.as_object().unwrap().clone();
        forge(&s, id, |record| record["holder"].as_object_mut().unwrap().extend(elsewhere));
        lease(&s, &format!("claim {id}")).exits(75);
        assert_eq!(lease(&s, "reclaim --ttl 0s").ok().stdout, "");
        forge(&s, id, |record| record["renewed_at"] = json!("2020-01-01T00:00:00Z"));
        claim(&s, &format!("--owner {} {id}", std::process::id()));
    }
}

#[test]
fn an_attempt_is_judged_by_this_hosts_ledger_and_by_its_ttl_elsewhere() {
    let s = Scratch::new();
    s.write("todo.yml", "- id: X\n  title: Wait\n");
    s.commit();
    let agent = r#"echo >"$HOME/started"; exec sleep 600"#;
    let _run = s.spawn(&["run", "--backlog", "todo.yml", "--", "sh", "-c", agent]);
    s.lines("started", 1);
    lease(&s, "claim X").exits(75).says("X is held by worker").says("alive");
    s.sh("TENURE_HOME=$S/other tenure lease claim X").exits(75).says("left)");
    assert!(!s.root.join("other").exists());

    forge(&s, "X", |record| record["holder"]["worker"] = json!("w-999"));
    assert_eq!(listed(&s)[0]["verdict"], "dead");
}

#[test]
fn linked_worktrees_and_subdirectories_share_their_repositorys_leases() {
    let s = Scratch::new();
    s.git(&["worktree", "add", "-q", "../linked"]);
    s.sh("mkdir ../linked/sub && cd ../linked/sub && tenure lease claim X").ok();
    lease(&s, "claim X").exits(75);
    s.sh("cd / && tenure lease --repo \"$S/repo/.git\" claim X").exits(75);
    s.sh("git init -q --bare ../empty && tenure lease claim --repo ../empty X").ok();
}

#[test]
fn hooks_signing_and_an_inherited_git_dir_disturb_nothing() {
    let s = Scratch::new();
    s.sh(r#"git init -q ../other
        printf '#!/bin/sh\necho ran >>"$S/hook"; exit 1\n' >../hook.sh
        install -D ../hook.sh .git/hooks/reference-transaction
        git config commit.gpgSign true; git config gpg.program false
        git config user.useConfigOnly true; git config i18n.commitEncoding ISO-8859-1
        git config core.logAllRefUpdates always; git config color.ui always
        export GIT_DIR=$S/other/.git GIT_OBJECT_DIRECTORY=$S/other/.git/objects
        tenure lease claim é && tenure lease run Y -- true"#)
        .ok();
    assert_eq!(listed(&s)[0]["id"], "é");
    assert_eq!(s.read("hook") + &s.git(&["-C", "../other", "for-each-ref"]), "");
}

#[test]
fn a_dead_owners_lease_cannot_be_renewed_but_can_be_released() {
    let s = Scratch::new();
    let owner = sleeper(&s);
    let token = claim(&s, &format!("--owner {} X", owner.pid()));
    drop(owner);
    lease(&s, &format!("renew --token {token} X")).exits(75);
    lease(&s, &format!("release --token {token} X")).ok();
}

#[test]
fn a_bare_repository_that_is_named_counts_as_explicit() {
    let s = Scratch::new();
    s.sh("git init -q --bare b.git && git config --global safe.bareRepository explicit").ok();
    claim(&s, "--repo b.git X");
    s.sh("cd b.git && tenure lease claim --repo . Y").ok();
    s.sh("cd b.git && tenure lease claim Z").exits(1).says("safe.bareRepository");
}

#[test]
fn the_manuals_shell_recipe_starts_no_item_after_its_script_is_killed() {
    let s = Scratch::new();
    let blocks = include_str!("../../../docs/lease.md").split("```");
    let recipe = blocks.filter_map(|it| it.strip_prefix("sh\n")).find(|it| it.contains("todo.txt"));
    s.write("copy.sh", format!("export COPY=$$\n{}", recipe.unwrap()));
    s.write("todo.txt", "a b c\n");
    s.write("work", "#!/bin/sh\necho \"$1\"; kill -KILL \"$COPY\"\n");
    assert_eq!(s.sh("install work work.sh; sh copy.sh | cat").stdout, "a\n");
}

#[test]
fn a_broken_configuration_is_not_taken_for_the_local_store() {
    let s = Scratch::new();
    s.write("tenure.toml", "[lease]\nstore = 'origin'\nttl = 'soon'\n");
    s.tenure(&["lease", "claim", "A"]).exits(2).says("tenure.toml:3").says("--store");
    for astray in
        ["[Leases]\nsotre = 'o'", "[work]\nlease.store = 'o'", "[[x]]\nstore = 'o'", "store = 'o'"]
    {
        s.write("tenure.toml", astray);
        s.tenure(&["lease", "claim", "A"]).exits(2).says("unknown key");
    }
    assert_eq!(s.refs("refs/lease"), [""; 0]);
    s.tenure(&["lease", "claim", "--store", "local", "A"]).ok();
    s.write("tenure.toml", "[work]\njobz = 1");
    s.tenure(&["lease", "release", "--force", "A"]).ok();
}
