//! `land = "pr"`, with a stand-in for `gh` and with the real one against a server of the test's own.
//! Both keep their pull requests in `$S/pulls`, a line of JSON each, and the last body in `$S/body`.

use serde_json::{Value, json};

use crate::fleet::WRITES;
use crate::harness::{Ran, Scratch, Signal, until};

const STAND_IN: &str = r#"#!/bin/sh
[ "$1" = issue ] && exec cat "$S/issues"
[ -e "$S/expired" ] && { echo "HTTP 401: Bad credentials" >&2; exit 1; }
if [ "$1" = api ]; then
  if [ "${2##*/}" = merge ]; then
    git -C "$S/origin.git" update-ref refs/heads/main "$(sed 's/.*"sha":"\([^"]*\)".*/\1/')" || exit
    number=${2%/merge}
    exec sed -i "${number##*/}s/OPEN/MERGED/" "$S/pulls"
  fi
  base=$(sed 's/.*"base":"\([^"]*\)".*/\1/')
  exec sed -i "${2##*/}s|\"baseRefName\":\"[^\"]*|\"baseRefName\":\"$base|" "$S/pulls"
fi
verb=$2; shift 2
while [ $# -gt 0 ]; do
  case $1 in
    --draft) set -- "$1" "$@" ;;
    --head) head=$2 ;; --state) state=$2 ;; --base) base=$2 ;; --title | --limit | --json) ;;
    --body-file) cat "$2" > "$S/body" ;;
    *) echo "unknown flag: $1" >&2; exit 1 ;;
  esac
  shift 2
done
if [ $verb = list ]; then
  echo "[$(grep -F "\"headRefName\":\"$head" "$S/pulls" | grep -i "${state#all}" | paste -sd, -)]"
else
  url=https://github.com/o/r/pull/$(($(wc -l < "$S/pulls") + 1))
  echo "{\"url\":\"$url\",\"state\":\"OPEN\",\"headRefName\":\"$head\",\"baseRefName\":\"$base\"}" >> "$S/pulls"
  echo "$url"
fi
"#;

impl Scratch {
    /// As `$S/bin/gh`.
    pub fn install_gh_stand_in(&self) {
        self.write(self.root.join("gh"), STAND_IN);
        // Copied by another process: a file that this one has had open for writing may be busy.
        self.sh("mkdir -p ../bin; install ../gh ../bin/gh; touch ../pulls").ok();
    }

    /// Runs `tenure` with the `gh` in `$S/bin`.
    pub fn with_gh(&self, args: &str) -> Ran {
        self.sh(&format!("PATH=$S/bin:$PATH GH_HOST=github.localhost GH_REPO=o/r GH_TOKEN=dummy GH_TELEMETRY=0 tenure {args}"))
    }

    pub fn pulls(&self) -> Vec<Value> {
        self.read("pulls").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn project(ids: &str, work: &str) -> Scratch {
    let s = Scratch::project(ids, WRITES, &format!("land = 'pr'\n{work}"));
    s.add_origin();
    s.install_gh_stand_in();
    s
}

fn one_pull_request_an_item(s: &Scratch) {
    s.write("todo.md", "- [ ] A-1: --web `x`\n  Closes #1 $(touch y)\n- [ ] A-2: Second\n");
    s.arm("requested", Signal::KILL);
    s.with_gh("run").exits(75).prints("/o/r/pull/1").says("max_review is 1");
    s.hit("requested");
    assert_eq!((s.lines("pulls", 1).len(), s.launches()), (1, "A-1".into()));
    assert!(
        s.read("body").contains("```text\nA-1: --web `x`\n\nCloses #1 $(touch y)"),
        "{}",
        s.read("body")
    );
    assert_eq!(s.git(&["--git-dir", "../origin.git", "show", "tenure/A-1:A-1.txt"]), "done");

    s.sh("sed -i s/OPEN/CLOSED/ ../pulls").ok();
    s.with_gh("run").exits(1).prints("was closed without being merged").prints("pull/2");
    s.sh("sed -i s/OPEN/MERGED/ ../pulls").ok();
    let items = s.with_gh("items --json").ok().json();
    assert_eq!((&items[0]["state"], &items[1]["state"]), (&json!("parked"), &json!("done")));
}

#[test]
fn an_item_gets_one_pull_request_even_across_a_crash() {
    one_pull_request_an_item(&project("", "max_review = 1"));
}

#[test]
#[ignore = "needs the real gh, named by TENURE_TEST_GH; .ci/run installs it"]
fn the_real_gh_makes_and_finds_pull_requests() {
    let s = project("", "max_review = 1");
    s.install_real_gh();
    one_pull_request_an_item(&s);
}

#[test]
fn a_missing_gh_keeps_the_result_and_is_tried_again_without_the_agent() {
    let s = project("A-1", "attempts = 1");
    s.sh("mkdir ../few; for p in tenure git sh; do ln -s $(command -v $p) ../few; done; PATH=$S/few tenure run").exits(1).prints("`gh` is not on PATH");
    s.with_gh("run").ok().prints("pull/1");
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn an_expired_login_is_a_problem_that_is_told_once_and_ends_with_a_new_login() {
    let s = project("A-1 A-2", "max_review = 1");
    s.host_config(r#"notify = ['sh', '-c', 'cat >> "$S/told"']"#);
    s.with_gh("run").exits(75);
    s.sh("sed -i s/OPEN/CLOSED/ ../pulls; touch ../expired").ok();
    let problems = || {
        let mut status = Value::Null;
        // On a busy machine `status` may give up on a backlog.
        until("status reads the backlog", || {
            status = s.with_gh("status --json").ok().json();
            status["backlogs"][0]["error"].is_null()
        });
        status["problems"].to_string()
    };
    let shown = problems();
    assert!(shown.contains("HTTP 401") && shown.contains("gh auth status"), "{shown}");
    s.with_gh("why A-2").ok().prints("HTTP 401");
    s.with_gh("run").exits(75).says("HTTP 401");
    s.with_gh("run").exits(75);

    s.sh("rm ../expired").ok();
    assert_eq!(problems(), "[]");
    s.with_gh("run").exits(1).prints("was closed without being merged");
    // Events are handed over in order, so a repeat would come before the parking.
    let told = s.lines("told", 2);
    assert!(told[0].contains("HTTP 401") && told[1].contains("parked"), "{told:?}");
}

#[test]
fn the_pull_request_for_an_issue_closes_it() {
    let s = project("", "[backlog.github]\nlabel = 'agent'");
    let issue = json!([{"number": 12, "title": "Fixes #99", "body": "It", "state": "OPEN", "labels": [{"name": "agent"}], "assignees": []}]);
    s.write(s.root.join("issues"), issue.to_string());
    s.with_gh("run").ok();
    assert_eq!(s.git(&["log", "-1", "--format=%s", "origin/tenure/gh-12"]), "gh-12: Fixes (#99)");
    assert!(s.read("body").ends_with("```\n\nCloses #12\n"), "{}", s.read("body"));
}
