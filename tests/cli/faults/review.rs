//! The routes through questions, suggestions, stacks and a person's decisions.

use super::route::{Fleet, REVIEWER};
use crate::harness::{Ran, Scratch, until};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Case {
    Ask,
    Answer,
    /// An agent works on a result that was sent back.
    Revise,
    Reject,
    /// Through the queue, with a commit that the person added to the branch.
    Accept,
    AcceptPull,
    Suggest,
    /// One from an audit, whose probe the new item has to pass.
    AcceptSuggestion,
    /// A result is rebased, since the one that it stands on has a new commit.
    Stack,
}

const ASKS: &str = "grep -q 'Port 80' || tenure ask 'Which port?'";
const ANSWER: &str = "exec tenure answer A-1 'Port 80'";
const ACCEPT_SUGGESTION: &str = r#"exec tenure accept "$(cat "$S/suggestion")""#;

impl Case {
    pub fn settings(self) -> &'static str {
        match self {
            Case::AcceptPull => "land = 'pr'",
            Case::AcceptSuggestion => REVIEWER,
            Case::Stack => "stack = true",
            _ => "",
        }
    }

    /// Those that get a result.
    pub fn items(self) -> &'static [&'static str] {
        match self {
            Case::AcceptSuggestion => &[],
            Case::Stack => &["A-1", "A-2"],
            _ => &["A-1"],
        }
    }

    pub fn prepare(self, fleet: &Fleet) {
        let s = &fleet.s;
        match self {
            Case::Ask => s.write("../more.sh", ASKS),
            Case::Answer => {
                s.write("../more.sh", ASKS);
                await_the_question(fleet);
            }
            Case::Revise => {
                fleet.work("home");
                expect_a_replacement(s, "tenure/A-1");
                s.write("../more.sh", "grep -q 'Once more' && echo > revised");
                s.tenure(&["revise", "A-1", "-m", "Once more"]).ok();
            }
            Case::Reject | Case::AcceptPull => fleet.work("home"),
            Case::Accept => {
                fleet.work("home");
                s.commit_on("tenure/A-1", "echo > mine");
            }
            Case::Suggest => s.write("../more.sh", "tenure suggest Idea"),
            Case::AcceptSuggestion => {
                s.tenure(&["audit"]).ok();
                s.write("../suggestion", crate::fleet::text(&s.review()[0]["id"]));
            }
            Case::Stack => {
                s.tenure(&["add", "Second", "--after", "A-1"]).ok();
                s.commit();
                fleet.work("home");
                expect_a_replacement(s, "tenure/A-2");
                s.commit_on("tenure/A-1", "echo > mine");
            }
        }
    }

    pub fn script(self) -> &'static str {
        match self {
            Case::Ask | Case::Revise | Case::Suggest | Case::Stack => "exec tenure run",
            Case::Answer => ANSWER,
            Case::Reject => "exec tenure reject A-1",
            Case::Accept | Case::AcceptPull => "exec tenure accept A-1",
            Case::AcceptSuggestion => ACCEPT_SUGGESTION,
        }
    }

    pub fn let_the_rival_proceed(self, fleet: &Fleet) {
        match self {
            // The item is parked, or is with a worker that lives.
            Case::Ask | Case::Suggest => drop(fleet.start("rival", "exec tenure plan").wait().ok()),
            // A second person decides the same, and may be told that it is too late.
            Case::Reject | Case::AcceptPull | Case::AcceptSuggestion => {
                drop(fleet.start("rival", self.script()).wait())
            }
            Case::Answer | Case::Revise | Case::Accept | Case::Stack => fleet.work("rival"),
        }
    }

    /// The person repeats a command that was cut short, except for an answer that was stored.
    pub fn finish(self, fleet: &Fleet) {
        let s = &fleet.s;
        let has = |path: &str| s.sh(&format!("git cat-file -e {path}")).code == 0;
        match self {
            Case::Ask => {
                await_the_question(fleet);
                at_home(fleet, ANSWER).ok();
                fleet.work("home");
            }
            Case::Answer => fleet.work("home"),
            Case::Revise => {
                fleet.work("home");
                assert!(has("tenure/A-1:revised"));
            }
            Case::Reject => {
                at_home(fleet, self.script());
                assert_eq!((s.states(), has("tenure/A-1")), ("A-1:parked".into(), false));
                s.tenure(&["retry", "A-1"]).ok();
                fleet.work("home");
            }
            Case::Accept | Case::AcceptPull => {
                until("it has landed", || {
                    at_home(fleet, "exec tenure run").stdout.contains("The backlog: 1 done.")
                        || at_home(fleet, self.script()).code == 0
                });
                assert_eq!(s.launches(), "A-1");
                assert!(self == Case::AcceptPull || has("main:mine"));
            }
            Case::Suggest => {
                fleet.work("home");
                let titles = Vec::from_iter(s.review().into_iter().map(|it| it["title"].clone()));
                assert_eq!(titles, ["Write about A-1", "Idea"]);
            }
            Case::AcceptSuggestion => {
                if !s.waiting().is_empty() {
                    at_home(fleet, self.script()).ok();
                }
                at_home(fleet, self.script()).exits(1).says("accepted already, as A-2");
                assert_eq!(s.states(), "A-1:ready A-2:ready");
                assert!(s.git(&["show", "refs/lease/A-2"]).contains("ls A-1.*"));
                s.commit();
            }
            Case::Stack => {
                until("it is rebased", || {
                    fleet.work("home");
                    has("tenure/A-2:mine")
                });
                assert_eq!(s.launches(), "A-1 A-2");
            }
        }
        s.await_no_workers();
    }
}

fn at_home(fleet: &Fleet, script: &str) -> Ran {
    fleet.start("home", script).wait()
}

fn await_the_question(fleet: &Fleet) {
    until("the question waits", || {
        at_home(fleet, "exec tenure run");
        fleet.s.waiting() == "A-1:question"
    });
}

/// Tells the witness that the branch's result does not count once it has been replaced.
fn expect_a_replacement(s: &Scratch, branch: &str) {
    s.write("../rewritten", s.git(&["rev-parse", branch]));
}
