//! The harness's words for a repository that Tenure works on.

use serde_json::Value;

use crate::harness::{Ran, Running, Scratch, Signal, until};

/// Notes its launch in `$S/launches`, and writes a file named after its item.
pub const WRITES: &str = r#"echo "$TENURE_ITEM" >> "$S/launches"; echo done > "$TENURE_ITEM.txt""#;

/// Notes its item or worker and its pid in `$S/started`, then waits for [`Scratch::release`].
pub const WAITS: &str = r#"me=${TENURE_ITEM:-$TENURE_WORKER}; echo "$me $$" >> "$S/started"
until [ -e "$S/go-$me" ] || [ -e "$S/go-all" ]; do sleep 0.02; done"#;

impl Scratch {
    /// A committed checklist with these ids, an agent that runs `script`, and more of `[work]`.
    pub fn project(ids: &str, script: &str, work: &str) -> Scratch {
        let s = Scratch::new();
        s.checklist(ids);
        s.agent(script);
        s.config(work);
        s.commit();
        s
    }

    pub fn checklist(&self, ids: &str) {
        let item = |id| format!("- [ ] {id}: Write about {id}\n");
        self.write("todo.md", ids.split_whitespace().map(item).collect::<String>());
    }

    pub fn agent(&self, script: &str) {
        self.write(self.root.join("agent.sh"), format!("{script}\n"));
    }

    pub fn config(&self, work: &str) {
        let agent = format!("command = ['sh', {:?}]\npass_env = ['S']", self.root.join("agent.sh"));
        let backoff = if work.contains("backoff") { "" } else { "backoff = '10ms'\n" };
        self.write("tenure.toml", format!("[agent]\n{agent}\n[work]\n{backoff}{work}\n"));
    }

    /// Makes a program in `$S/bin`, where the commands look first.
    pub fn put_on_path(&mut self, name: &str, script: &str) {
        self.write("../draft", format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("install -D ../draft ../bin/{name}")).ok();
        self.path = format!("{}/bin:{}", self.root.display(), self.path);
    }

    pub fn run(&self) -> Ran {
        self.tenure(&["run"])
    }

    /// Sorted.
    pub fn launches(&self) -> String {
        let mut launches: Vec<String> = self.read("launches").lines().map(String::from).collect();
        launches.sort();
        launches.join(" ")
    }

    /// Waits for `n` agents that run [`WAITS`], and returns the pid of the last.
    pub fn started(&self, n: usize) -> u32 {
        self.lines("started", n)[n - 1].split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// An item, a worker, or `all`.
    pub fn release(&self, who: &str) {
        self.write(self.root.join(format!("go-{who}")), "");
    }

    /// "A-1:review A-2:ready".
    pub fn states(&self) -> String {
        let state = |item: &Value| format!("{}:{}", text(&item["id"]), text(&item["state"]));
        let items = self.tenure(&["items", "--json"]).ok().json();
        items.as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
    }

    pub fn refs(&self, prefix: &str) -> Vec<String> {
        let refs = self.git(&["for-each-ref", "--format=%(refname)", prefix]);
        refs.lines().map(String::from).collect()
    }

    pub fn status(&self) -> Value {
        self.tenure(&["status", "--json"]).ok().json()
    }

    pub fn workers(&self) -> Vec<Value> {
        self.status()["workers"].as_array().unwrap().clone()
    }

    /// Of the one live worker.
    pub fn worker_pid(&self) -> u32 {
        pid(&self.workers()[0])
    }

    pub fn daemon_pid(&self) -> u32 {
        pid(&self.status()["daemon"])
    }

    pub fn await_no_workers(&self) {
        until("no worker is left", || self.workers().is_empty());
    }

    /// The first process to reach this point of `src/fault.rs` sends itself the signal.
    pub fn arm(&self, point: &str, signal: Signal) {
        self.write(self.home.join("faults").join(point), signal.as_raw().to_string());
    }

    /// Waits until a process has been killed or suspended at the point, and returns its pid.
    pub fn hit(&self, point: &str) -> u32 {
        let pid = self.lines(&format!("home/faults/{point}.hit"), 1)[0].parse().unwrap();
        until("the signal takes effect", || {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            stat.rsplit_once(") ").is_none_or(|(_, rest)| rest.starts_with(['T', 'Z', 'X']))
        });
        pid
    }

    /// Starts a command, and returns once it or one of its workers is suspended at the point.
    pub fn suspended_at(&self, point: &str, args: &[&str]) -> (Running, u32) {
        self.arm(point, Signal::STOP);
        (self.spawn(args), self.hit(point))
    }

    /// No worktree, and no lock file of git's, is left.
    #[track_caller]
    pub fn assert_tidy(&self) {
        assert_eq!(self.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(self.sh("find .git -name '*.lock'; ls -A \"$S/home/trees\"").stdout, "");
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn pid(holder: &Value) -> u32 {
    holder["pid"].as_u64().unwrap_or_else(|| panic!("{holder} has no pid")) as u32
}

pub fn ids(n: usize) -> String {
    (1..=n).map(|i| format!("T-{i:02}")).collect::<Vec<_>>().join(" ")
}
