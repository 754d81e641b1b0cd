//! The person who decides on the reviewed backlog. A fault may cut any command short, so they keep
//! no state, and go by what `tenure review` lists. `$S/stages` has a line for each thing they tried.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde_json::Value;

use super::schedule::{Backlog, HOSTS, Hurdle, Item};
use super::stage::Stage;
use crate::harness::{Ran, ran};

const PERIOD: Duration = Duration::from_secs(1);
const FIX: &str = "Needs a fix";

/// Takes turns on the two hosts, until the sender is dropped.
pub fn attend(stage: &Stage, backlog: &Backlog, end: Receiver<()>) {
    for host in HOSTS.into_iter().cycle() {
        if end.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        Decider { stage, backlog, host }.turn();
    }
}

struct Decider<'a> {
    stage: &'a Stage,
    backlog: &'a Backlog,
    host: &'a str,
}

impl Decider<'_> {
    fn turn(&self) {
        let Backlog { name, items, .. } = self.backlog;
        let delivered = self.stage.project(*name).deliveries(&self.stage.s);
        if delivered.len() == items.len() {
            return;
        }
        let (waiting, mut sound) = (self.list("review"), Vec::new());
        for item in items {
            let Some(entry) = waiting.iter().find(|it| it["id"] == item.id) else { continue };
            if entry["kind"] == "question" {
                self.decide("answer", &item.id, &["Use port 80"]);
            } else if entry["kind"] == "result" && self.is_sound(item, entry) {
                sound.push(item);
            }
        }
        self.retry_the_rejected();

        // Only children are named, so each has to be worked while its parent is in review.
        let is_ready =
            |id: &String| delivered.contains_key(id) || sound.iter().any(|it| it.id == *id);
        let mut accept = vec!["accept"];
        for item in &sound {
            let Some(parent) = item.depends_on.as_ref().filter(|it| is_ready(it)) else { continue };
            if !delivered.contains_key(parent) {
                self.stage.note("stages", &format!("{} stacked", item.id));
            }
            self.stage.note("stages", &format!("{} accept", item.id));
            accept.push(&item.id);
        }
        if accept.len() > 1 {
            self.tenure(&accept);
        }
    }

    /// Sends the result back or turns it down, if it is not to be accepted.
    fn is_sound(&self, Item { id, hurdle, .. }: &Item, entry: &Value) -> bool {
        // The faults left it without a review.
        if entry["needs_attention"] == true {
            self.decide("revise", id, &["-m", "Have it reviewed"]);
            return false;
        }
        let command = match hurdle {
            Hurdle::Revise => "revise",
            Hurdle::Reject => "reject",
            Hurdle::Nothing | Hurdle::Question | Hurdle::Finding => return true,
        };
        let shown = self.tenure(&["show", id]).stdout;
        let is_fixed = shown.contains(&format!("b/fix-{id}"));
        if !is_fixed && shown.contains(&format!("b/{id}.")) {
            self.decide(command, id, &["-m", FIX]);
        }
        is_fixed
    }

    fn retry_the_rejected(&self) {
        let is_rejected = |it: &Value| {
            it["state"] == "parked" && it["why"].as_str().is_some_and(|why| why.contains(FIX))
        };
        for item in self.list("items").into_iter().filter(is_rejected) {
            self.tenure(&["retry", crate::fleet::text(&item["id"])]);
        }
    }

    fn decide(&self, command: &str, id: &str, rest: &[&str]) {
        self.stage.note("stages", &format!("{id} {command}"));
        self.tenure(&[&[command, id], rest].concat());
    }

    /// Empty if the command fails.
    fn list(&self, command: &str) -> Vec<Value> {
        serde_json::from_str(&self.tenure(&[command, "--json"]).stdout).unwrap_or_default()
    }

    fn tenure(&self, args: &[&str]) -> Ran {
        let Decider { stage, backlog, host } = self;
        let clone = stage.clone_of(stage.project(backlog.name), host);
        let ran = ran(stage.s.tenure_on(host, args).current_dir(clone));
        let said = if args.contains(&"--json") || args[0] == "show" { "" } else { &ran.stdout };
        stage.note("decider.log", &format!("{host} {args:?}: {}\n{said}{}", ran.code, ran.stderr));
        ran
    }
}
