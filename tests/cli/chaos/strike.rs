//! Carrying out one fault. Each function returns once its fault is over, and says whether it hit
//! anything.

use std::fs::{self, File, FileTimes};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use tenure_lock::Process;

use super::schedule::{Fault, Kind, Role, Victim};
use super::stage::Stage;
use crate::harness::{Signal, ran, signal, until};
use crate::servers::Etcd;
use crate::witness::pin;

/// How long a fault waits for a victim.
const AMBUSH: Duration = Duration::from_secs(3);

impl Stage {
    pub fn strike(&self, &Fault { delay, host, kind, .. }: &Fault) -> bool {
        sleep(delay);
        match kind {
            Kind::Kill(victim) => self.signal(host, victim, Signal::KILL, Duration::ZERO),
            Kind::Suspend(victim, span) => self.signal(host, victim, Signal::STOP, span),
            Kind::Outage(backlog, span) => self.cut_off(backlog, span),
            Kind::Pause(span) => self.pause(host, span),
            Kind::Commits(backlog, span) => self.commit_for(backlog, span),
            Kind::Rewrite(backlog, how) => self.rewrite(backlog, how),
            Kind::Prune(backlog) => self.prune(backlog, host),
            Kind::DeleteTree(choice) => self.delete_tree(host, choice),
            Kind::BreakCheck(span) => self.break_check(span),
            Kind::RemoveLedger => self.remove_ledger(host),
            Kind::KillEtcd(span) => self.with_etcd(|etcd| {
                etcd.kill(0);
                sleep(span);
                etcd.restart(0);
            }),
            Kind::SuspendEtcd(span) => self.with_etcd(|etcd| {
                signal(etcd.pid(0), Signal::STOP);
                sleep(span);
                signal(etcd.pid(0), Signal::CONT);
            }),
        }
    }

    /// The host's processes in a role that are neither suspended nor dead. Git is never among them:
    /// the lock file that it leaves when it is killed is the stated exception to the promises.
    pub fn cast(&self, host: &str, role: Role) -> Vec<Process> {
        let home = format!("TENURE_HOME={}\0", self.s.root.join(host).display());
        let word = match role {
            Role::Dispatcher => "tenure\0run\0",
            Role::Daemon => "tenure\0daemon\0",
            Role::Keeper => "tenure\0keeper\0",
            Role::Watchdog => "tenure\0watchdog\0",
            Role::Worker => "tenure\0worker\0",
            Role::Agent => "/agent.sh\0",
        };
        let has_role = |pid: u32| about(pid, "cmdline").contains(word);
        let fits = |pid: u32| {
            let (state, parent) = state_and_parent(pid)?;
            // A child looks like its parent until it has become git.
            let fits = has_role(pid) && !has_role(parent) && about(pid, "environ").contains(&home);
            (fits && !matches!(state, 'T' | 'Z' | 'X')).then_some(())
        };
        let pids = fs::read_dir("/proc").unwrap().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        // Judged once it is pinned, so that no signal goes to a stranger that got its pid.
        pids.filter(|pid| has_role(*pid))
            .filter_map(|pid| pin(pid).filter(|_| fits(pid).is_some()))
            .collect()
    }

    fn signal(&self, host: &str, victim: Victim, signal: Signal, span: Duration) -> bool {
        let struck = match victim {
            Victim::Any(role, choice) => in_ambush(|| {
                let mut cast = self.cast(host, role);
                let process = cast.swap_remove(choice.checked_rem(cast.len())?);
                let is_alive = !process.wait(Some(Duration::ZERO)).unwrap();
                (is_alive && process.signal(signal.as_raw()).is_ok()).then_some(Some(process))
            }),
            Victim::At(point) => self.trap(host, point, signal),
        };
        let Some(struck) = struck else { return false };
        // Tenure may end a suspended process before its time is up.
        if let Some(process) = struck.filter(|_| signal == Signal::STOP) {
            process.wait(Some(span)).unwrap();
            let _ = process.signal(Signal::CONT.as_raw());
        }
        true
    }

    /// `Some` if a process came to the point, with that process unless it is gone.
    fn trap(&self, host: &str, point: &str, signal: Signal) -> Option<Option<Process>> {
        if !cfg!(debug_assertions) {
            return None;
        }
        let armed = self.s.root.join(host).join("faults").join(point);
        self.s.write(&armed, signal.as_raw().to_string());
        in_ambush(|| (!armed.exists()).then_some(()));
        // Whoever removes the file has it.
        fs::remove_file(&armed).err()?;
        // Another fault may kill the process before it has told who it is.
        let told = || self.s.read(&format!("{host}/faults/{point}.hit")).trim().parse().ok();
        let pid = in_ambush(told)?;
        let process = pin(pid);
        in_ambush(|| {
            let stat = state_and_parent(pid);
            stat.is_none_or(|(state, _)| matches!(state, 'T' | 'Z' | 'X')).then_some(())
        });
        Some(process)
    }

    /// The link is turned to a directory that is no repository. A git that is under way has gone
    /// through it already, and finishes. One that comes now reads the `HEAD` there, which shows.
    fn cut_off(&self, backlog: char, span: Duration) -> bool {
        let (link, decoy) = (self.link(backlog), self.link(backlog).with_extension("decoy"));
        if fs::create_dir(&decoy).is_err() {
            return false;
        }
        let head = File::create(decoy.join("HEAD")).unwrap();
        std::io::Write::write_all(&mut &head, b"out of order\n").unwrap();
        head.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH)).unwrap();
        let remote = fs::read_link(&link).unwrap();
        let turn_to = |place: &std::path::Path| {
            std::os::unix::fs::symlink(place, decoy.join("link")).unwrap();
            fs::rename(decoy.join("link"), &link).unwrap();
        };
        turn_to(&decoy);
        sleep(span);
        turn_to(&remote);
        fs::remove_dir_all(&decoy).unwrap();
        head.metadata().unwrap().accessed().unwrap() != SystemTime::UNIX_EPOCH
    }

    /// These faults take turns, so each finds etcd serving.
    fn with_etcd(&self, fault: impl FnOnce(&mut Etcd)) -> bool {
        let mut etcd = self.etcd.as_ref().unwrap().lock().unwrap();
        fault(&mut etcd);
        until("etcd is back", || etcd.ctl(&["endpoint", "health"]).status.success());
        true
    }

    fn break_check(&self, span: Duration) -> bool {
        let (down, failures) =
            (self.s.root.join("down"), || self.s.read("journal").matches(" down").count());
        let before = failures();
        if fs::create_dir(&down).is_err() {
            return false;
        }
        sleep(span);
        fs::remove_dir(down).unwrap();
        failures() > before
    }

    /// Both commands fail while a suspended process holds the admission lock.
    fn pause(&self, host: &str, span: Duration) -> bool {
        let succeeds = |command| ran(&mut self.s.tenure_on(host, &[command])).code == 0;
        let launches = self.s.read("launches").len();
        let paused = succeeds("pause");
        sleep(span);
        until("the host is resumed", || succeeds("resume"));
        paused && in_ambush(|| (self.s.read("launches").len() > launches).then_some(())).is_some()
    }
}

pub fn in_ambush<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let end = Instant::now() + AMBUSH;
    loop {
        let found = look();
        if found.is_some() || Instant::now() > end {
            return found;
        }
        sleep(Duration::from_millis(50));
    }
}

pub fn about(pid: u32, what: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{what}")).unwrap_or_default()).into()
}

fn state_and_parent(pid: u32) -> Option<(char, u32)> {
    let stat = about(pid, "stat");
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
