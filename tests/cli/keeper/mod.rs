//! `up`, `down`, the keeper, timers, `notify` and the watchdog.

mod services;
mod staffing;
mod timers;
mod upgrade;
mod watchdog;

use std::time::SystemTime;

use serde_json::Value;

use crate::fleet::{pid, text};
use crate::harness::{Scratch, Signal, alive, signal, until};

/// Appends each event to `$S/told`.
const NOTIFY: &str = "notify = 'cat >> \"$S/told\"'\n";

impl Scratch {
    fn up(&self) {
        self.tenure(&["up", "."]).ok();
    }

    /// `$S/name`: a clone with a backlog of its own, and the same `tenure.toml`.
    fn sibling(&self, name: &str, ids: &str) {
        self.git(&["clone", "-q", ".", &format!("../{name}")]);
        let item = |id| format!("- [ ] {id}: Write about {id}\n");
        self.write(format!("../{name}/todo.md"), ids.split(' ').map(item).collect::<String>());
    }

    /// Waits until there is one.
    fn service(&self, name: &str) -> u32 {
        let mut found = Value::Null;
        until(&format!("there is a {name}"), || {
            found = self.status()[name].take();
            !found.is_null()
        });
        pid(&found)
    }

    fn kill_service(&self, name: &str) -> u32 {
        let old = self.service(name);
        signal(old, Signal::KILL);
        // Its main thread is a zombie before its other threads have gone, and until then it counts.
        until("it is dead", || !alive(old) && self.status()[name]["pid"] != old);
        old
    }

    fn await_states(&self, states: &str) {
        until(&format!("the states are {states}"), || self.states() == states);
    }

    fn problems(&self) -> String {
        self.status()["problems"].to_string()
    }

    fn await_problem(&self, text: &str) {
        until(&format!("status tells of {text}"), || self.problems().contains(text));
    }

    /// Waits until the keeper's loop has gone round `n` more times.
    fn turns(&self, n: usize) {
        let file = self.home.join("run/keeper.beat");
        let beat =
            || file.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        for _ in 0..n {
            let last = beat();
            until("the keeper takes a turn", || beat() != last);
        }
    }

    /// The kinds of the events that [`NOTIFY`] was given, once there are `n`.
    fn told(&self, n: usize) -> String {
        let kind = |line: &String| text(&line.parse::<Value>().unwrap()["kind"]).to_owned();
        self.lines("told", n).iter().map(kind).collect::<Vec<_>>().join(" ")
    }

    fn script(&self, name: &str, body: &str) {
        self.write(self.root.join(name), format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("chmod +x \"$S/{name}\"")).ok();
    }
}
