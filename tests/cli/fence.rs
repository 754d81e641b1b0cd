//! Which fence a remote gets: one push for the lease and the branch, or a proof just before the push.

use crate::fleet::WRITES;
use crate::harness::Scratch;

/// `$S/origin.git` notes the refs of each push as a line of `$S/pushes`.
fn project(land: &str, store: &str, remote: &str) -> Scratch {
    let work = format!("land = '{land}'\nremote = '{remote}'\n[lease]\nstore = '{store}'");
    let s = Scratch::project("A-1", WRITES, &work);
    s.add_origin();
    s.write("../hook", "#!/bin/sh\ncut -d' ' -f3 | sort | xargs >> ../pushes\n");
    s.sh("install -D ../hook ../origin.git/hooks/pre-receive").ok();
    s
}

const TOGETHER: &str = "refs/heads/main refs/lease/A-1\n";

#[test]
fn a_remote_without_atomic_pushes_gets_each_result_after_a_proof_of_the_lease() {
    for (land, branch, state) in
        [("merge", "main", "A-1:done"), ("branch", "tenure/A-1", "A-1:review")]
    {
        let s = project(land, "origin", "origin");
        s.git(&["-C", "../origin.git", "config", "receive.advertiseAtomic", "false"]);
        s.run().ok();
        assert_eq!((s.states(), s.launches()), (state.into(), "A-1".into()));
        assert_eq!(s.git(&["-C", "../origin.git", "show", &format!("{branch}:A-1.txt")]), "done");
        let proven =
            format!("refs/lease/A-1\nrefs/lease/A-1\nrefs/heads/{branch}\nrefs/lease/A-1\n");
        assert!(s.read("pushes").contains(&proven), "{}", s.read("pushes"));
    }
}

#[test]
fn a_store_and_a_remote_that_are_spelled_differently_still_move_in_one_push() {
    for (store, remote) in
        [("origin", "../origin.git"), ("../origin/", "origin"), ("origin", "short:origin")]
    {
        let s = project("merge", store, remote);
        s.git(&["config", &format!("url.file://{}/.insteadOf", s.root.display()), "short:"]);
        s.run().ok();
        assert!(s.read("pushes").contains(TOGETHER), "{store}, {remote}:\n{}", s.read("pushes"));
    }
}

#[test]
fn two_repositories_whose_addresses_differ_only_by_dot_git_are_not_taken_for_one() {
    let s = project("merge", "ssh://127.0.0.1/origin", "ssh://127.0.0.1/origin.git");
    // In place of ssh, this runs the server's side here, with `$S` as the root.
    s.write("../ssh", "eval \"git $(echo \"${2#git-}\" | sed \"s|'/|'$S/|\")\"\n");
    s.git(&["config", "core.sshCommand", &format!("sh {}/ssh", s.root.display())]);
    s.git(&["config", "ssh.variant", "simple"]);
    let fence = |words| s.tenure(&["doctor", "--no-rehearsal"]).ok().prints(words);
    fence("move in one atomic push");
    s.git(&["clone", "-q", "--bare", ".", "../origin"]);
    s.run().ok();
    assert_eq!((s.landed("../origin.git"), s.landed("../origin")), ("A-1 1".into(), String::new()));
}
