//! The ways to the fault points, and from there to a finished backlog.

use super::review::Case;
use crate::harness::{Running, Scratch, Signal, signal, until};
use crate::witness::Project;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Branch,
    Merge,
    /// Merging, while the index is locked and the target has yet to move.
    Checkout,
    /// Merging into a remote, with the leases here.
    Remote,
    Pull,
    /// Merging, after a reviewer has approved.
    Reviewed,
    /// Something waits for a person, or they decide on it.
    Review(Case),
    /// The result changes a judge.
    Pack,
    /// The agent proposes a pack beside its work.
    Proposal,
    /// A worker has been killed.
    Recovery,
    /// A person has merged the branch and closed the item.
    Closing,
    /// The keeper, with a timer.
    Up,
    /// A person's command, each with something for it to do.
    Apply,
    Clean,
    Stop,
    /// `stop`, for an item that waits for its next attempt.
    Park,
    Retry,
}

impl Route {
    fn has_origin(self) -> bool {
        self == Route::Remote || self.opens_a_pull()
    }

    fn opens_a_pull(self) -> bool {
        matches!(self, Route::Pull | Route::Review(Case::AcceptPull))
    }
}

/// The file `$S/wait` makes it stay until it is stopped, `$S/judge` makes it change a protected
/// file, and `$S/patch` makes it propose that patch. It ends by running `$S/more.sh`.
const AGENT: &str = r#"[ $item != timer ] || exit 0
work || exit
[ ! -e "$S/judge" ] || echo "$host $TENURE_WORKER" > "judge-$host"
[ ! -e "$S/patch" ] || tenure pack propose < "$S/patch"
! rm "$S/wait" 2>&- || { echo $$ > "$S/waiting"; exec sleep 1000; }
[ ! -e "$S/more.sh" ] || . "$S/more.sh""#;

/// The probe of its finding fails on the target, and passes on a result.
pub const REVIEWER: &str = r#"[review]
agent = 'second'
[agents.second]
command = [
  'echo',
  '{"summary": "", "findings": [{"severity": "high", "title": "Empty", "probe": "ls A-1.*"}]}',
]"#;

/// Every timeout is short, so that a suspension outlasts them all.
pub const LONGEST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);
const HOST: &str =
    "boot_grace = '2s'\ndispatch_timeout = '2s'\nstop_grace = '2s'\ntick = '100ms'\n";
const TIMER: &str = "[[timer]]\nname = 'rounds'\nevery = '1h'\nrepo = '~/repo'";

/// One item, and two hosts, `home` and `rival`, that share its repository.
pub struct Fleet {
    pub s: Scratch,
    route: Route,
}

impl Fleet {
    pub fn on(route: Route) -> Fleet {
        let land = match route {
            Route::Merge | Route::Checkout => "land = 'merge'",
            Route::Remote => "land = 'merge'\nremote = 'origin'",
            Route::Pull => "land = 'pr'",
            Route::Reviewed => &format!("land = 'merge'\n{REVIEWER}"),
            Route::Review(case) => case.settings(),
            _ => "",
        };
        let rest = format!("lease.ttl = '{LONGEST_TIMEOUT:?}'\nguard.protect = ['judge-*']\n");
        let s = Scratch::new();
        s.checklist("A-1");
        s.config(&format!("attempts = 99\n{land}"));
        s.write("tenure.toml", rest + &s.read("repo/tenure.toml"));
        s.commit();
        s.witness(AGENT);
        if route.has_origin() {
            s.add_origin();
            s.install_gh_stand_in();
        }
        s.host_config(HOST);
        s.sh("cp -r ../home ../rival").ok();
        let fleet = Fleet { s, route };
        fleet.prepare();
        fleet
    }

    fn prepare(&self) {
        let s = &self.s;
        match self.route {
            Route::Branch | Route::Merge | Route::Checkout | Route::Remote | Route::Pull => {}
            Route::Reviewed => {}
            Route::Review(case) => case.prepare(self),
            Route::Pack => s.write("../judge", ""),
            Route::Proposal => {
                s.write("../patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+new\n")
            }
            Route::Recovery => s.arm("drained", Signal::KILL),
            Route::Closing => {
                self.work("home");
                s.git(&["merge", "-q", "tenure/A-1"]);
                s.write("todo.md", "- [x] A-1: Write about A-1\n");
                s.commit();
            }
            Route::Up => s.host_config(&format!("{HOST}stuck_after = '1h'\n{TIMER}")),
            Route::Apply => {
                s.write("../judge", "");
                self.work("home");
            }
            Route::Clean => {
                s.git(&["worktree", "add", "-q", "--detach", "../home/trees/w-99-000000"]);
                s.write("../home/trees/w-99-000000/A-1.home.w-99", "");
                s.write("../written", "A-1.home.w-99\n");
            }
            Route::Stop => drop(self.leave_an_agent_waiting()),
            Route::Park => {
                signal(self.leave_an_agent_waiting(), Signal::KILL);
                s.await_no_workers();
            }
            Route::Retry => {
                self.leave_an_agent_waiting();
                s.tenure(&["stop", "A-1"]).ok();
            }
        }
    }

    /// Its dispatcher is gone, so nothing will follow it. Returns its pid.
    fn leave_an_agent_waiting(&self) -> u32 {
        self.s.write("../wait", "");
        let _killed_on_leaving = self.s.spawn(&["run"]);
        self.s.lines("waiting", 1)[0].parse().unwrap()
    }

    /// Starts what leads to the route's points.
    pub fn set_out(&self) -> Running {
        let script = match self.route {
            Route::Up => r#"tenure up .; until grep -qs timer "$S/launches"; do sleep 0.05; done"#,
            Route::Apply => &format!("exec tenure pack apply {}", self.waiting_packs()[0]),
            Route::Clean => "exec tenure clean",
            Route::Stop | Route::Park => "exec tenure stop A-1",
            Route::Retry => "exec tenure retry A-1",
            Route::Review(case) => case.script(),
            _ => "exec tenure run",
        };
        self.start("home", script)
    }

    pub fn start(&self, host: &str, script: &str) -> Running {
        let script = format!("export PATH=$S/bin:$PATH TENURE_HOME=$S/{host}; {script}");
        Running::start(self.s.command("sh").args(["-c", &script]))
    }

    /// The other host does all that it can. That is nothing while the item is parked, or is with a
    /// worker that lives.
    pub fn let_the_rival_proceed(&self) {
        match self.route {
            Route::Stop | Route::Park | Route::Proposal => {
                drop(self.start("rival", "exec tenure plan").wait().ok())
            }
            // It takes the item over, and its result waits for the tree.
            Route::Checkout => until("the rival has a result", || {
                let said = self.start("rival", "exec tenure run").wait().stdout;
                said.contains("another landing is updating it")
            }),
            Route::Up => {
                // The watchdog is the keeper's own rival.
                self.s.host_config(&format!("{HOST}stuck_after = '2s'\n{TIMER}"));
                self.work("rival");
            }
            Route::Review(case) => case.let_the_rival_proceed(self),
            _ => self.work("rival"),
        }
    }

    /// Runs as cron would, until a run leaves the item finished.
    pub fn work(&self, host: &str) {
        until(&format!("{host} finishes the item"), || {
            let said = self.start(host, "exec tenure run").wait().stdout;
            let ends = ["1 done", "1 in review", "2 in review"];
            ends.iter().any(|end| said.contains(&format!("The backlog: {end}.")))
        });
    }

    /// Newest first.
    fn waiting_packs(&self) -> Vec<String> {
        let packs = self.s.tenure(&["pack", "list", "--json"]).ok().json();
        let ids = packs.as_array().unwrap().iter().rev();
        ids.map(|pack| crate::fleet::text(&pack["id"]).to_owned()).collect()
    }

    /// A person whose command was cut short types it again, and applies every pack that Tenure lets
    /// them. All else is left to the fleet.
    pub fn finish(&self) {
        let s = &self.s;
        match self.route {
            Route::Review(case) => return case.finish(self),
            Route::Clean => drop(s.tenure(&["clean"]).ok()),
            Route::Stop | Route::Park => drop(s.sh("tenure stop A-1 && tenure retry A-1").ok()),
            Route::Retry if s.states() == "A-1:parked" => drop(s.tenure(&["retry", "A-1"]).ok()),
            _ => {}
        }
        self.work("home");
        if self.route == Route::Up {
            until("the timer has fired", || s.read("launches").contains("timer"));
            s.await_no_workers();
            s.tenure(&["down"]).ok();
            assert_eq!(s.read("launches").matches("timer").count(), 1);
        }
        s.await_no_workers();
        if matches!(self.route, Route::Pack | Route::Apply) {
            for pack in self.waiting_packs() {
                s.tenure(&["pack", "apply", &pack]);
            }
            // An `apply` that could not commit leaves that to the person.
            s.commit();
            assert_eq!(s.states(), "A-1:done");
        }
    }

    pub fn assert_promises(&self) {
        let s = &self.s;
        let target =
            if self.route.has_origin() { s.root.join("origin.git") } else { s.repo.clone() };
        let items = match self.route {
            Route::Review(case) => case.items(),
            _ => &["A-1"],
        };
        let project = Project {
            items: items.iter().map(ToString::to_string).collect(),
            target,
            is_reviewed: matches!(self.route, Route::Review(Case::Accept | Case::AcceptPull)),
            clones: [s.repo.clone()].into(),
            leases_expire: true,
            check: None,
        };
        // Told to go, since a daemon that is left alone stays for some seconds.
        for host in ["home", "rival"] {
            self.start(host, "exec tenure down").wait().ok();
        }
        s.assert_promises(&["home", "rival"], &[project]);
        assert_eq!(s.read("pulls").lines().count(), usize::from(self.route.opens_a_pull()));
    }
}
