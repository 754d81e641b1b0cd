//! One round: two hosts work fresh backlogs to their end while the schedule's faults strike.

use std::fs::File;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::reruns::{self, Rerun};
use super::schedule::{Edit, HOSTS, Item, Role, Schedule};
use super::stage::Stage;
use super::{Tally, decider, opening, reached};
use crate::harness::{ran, until};

/// With no item delivered for this long, the fleet is stuck.
const PATIENCE: Duration = Duration::from_secs(120);
const CRON_PERIOD: Duration = Duration::from_secs(1);

pub fn play(stage: &Stage, schedule: &Schedule) -> Tally {
    let (s, mut tally) = (&stage.s, Tally::default());
    let opening_runs = opening::play(stage, schedule);
    let mut crons = HOSTS.map(|host| Cron { stage, host, turns: 0, job: None });
    let mut progress = Progress { delivered: 0, since: Instant::now() };
    std::thread::scope(|scope| {
        let (mut faults, mut strikes) = (schedule.faults.iter().peekable(), Vec::new());
        let (_attending, end) = std::sync::mpsc::channel();
        let reviewed = schedule.backlogs.iter().find(|it| it.is_reviewed).unwrap();
        scope.spawn(|| decider::attend(stage, reviewed, end));
        let mut next_turn = Instant::now();
        loop {
            let launches = s.read("launches").lines().count();
            while let Some(fault) = faults.next_if(|fault| fault.launches <= launches) {
                strikes.push((fault.kind, scope.spawn(|| stage.strike(fault))));
            }
            if Instant::now() >= next_turn {
                s.assert_no_violation();
                crons.iter_mut().for_each(Cron::turn);
                stage.ask_for_dropped_work();
                let is_calm =
                    faults.peek().is_none() && strikes.iter().all(|it| it.1.is_finished());
                if (is_calm || progress.since.elapsed() > PATIENCE) && progress.is_complete(stage) {
                    break;
                }
                next_turn = Instant::now() + CRON_PERIOD;
            }
            sleep(Duration::from_millis(20));
        }
        for (kind, strike) in strikes {
            match strike.join().unwrap() {
                true => *tally.faults.entry(kind.name()).or_default() += 1,
                false => tally.missed += 1,
            }
        }
    });
    for run in opening_runs {
        run.wait();
    }
    crons.into_iter().for_each(Cron::end);
    s.assert_promises(&HOSTS, &stage.projects);
    assert_no_edit_lost(stage, schedule);
    assert_work_is_in_the_target(stage, schedule);
    count_reruns(stage, schedule, &mut tally);

    tally.stages = reached::count(stage, schedule);
    tally.rounds = 1;
    tally.items = progress.delivered;
    tally.attempts = s.read("launches").lines().count();
    tally.overlaps = s.read("overlaps").lines().count();
    tally
}

/// No landing undid the line of another that it was in conflict with.
fn assert_no_edit_lost(stage: &Stage, schedule: &Schedule) {
    for (backlog, project) in schedule.backlogs.iter().zip(&stage.projects) {
        let appends = backlog.items.iter().filter(|item| item.edit == Edit::Append);
        let mut expected: Vec<&str> = appends.map(|item| item.id.as_str()).collect();
        let mut show = stage.s.command("git");
        let file = ran(show.current_dir(&project.target).args(["show", "main:appended"])).stdout;
        let mut lines: Vec<&str> = file.lines().collect();
        expected.sort();
        lines.sort();
        assert_eq!(lines, expected);
    }
}

/// The target's last commit has the work of every item that merges, and every file of the person's.
fn assert_work_is_in_the_target(stage: &Stage, schedule: &Schedule) {
    let mut files = String::new();
    for backlog in schedule.backlogs.iter().filter(|it| it.merges || it.is_reviewed) {
        let project = stage.project(backlog.name);
        files += &stage.s.git_in(&project.target, &["ls-tree", "--name-only", "main"]);
        files.push('\n');
        for item in &project.items {
            let is_there = files.lines().any(|file| project.item_of(file) == Some(item));
            assert!(is_there, "{item} is done, and its work is not in the target");
        }
    }
    for file in stage.s.read("committed").lines() {
        assert!(files.lines().any(|it| it == file), "the person's {file} is not in the target");
    }
}

/// No agent ran again for a fault that was not its own.
fn count_reruns(stage: &Stage, schedule: &Schedule, tally: &mut Tally) {
    let journal = stage.s.read("journal");
    for backlog in &schedule.backlogs {
        // The journal cannot tell a check of a stacked result from one of its base.
        let is_stacked = |item: &Item| backlog.is_reviewed && item.depends_on.is_some();
        let is_judged = |item: &&Item| {
            item.edit == Edit::Nothing
                && !is_stacked(item)
                && !reached::was_sent_back(stage, &item.id)
        };
        for item in backlog.items.iter().filter(is_judged) {
            for rerun in reruns::of(&journal, &item.id) {
                match rerun {
                    Rerun::OnAnotherHost if backlog.leases_expire => {
                        tally.reruns_on_another_host += 1
                    }
                    Rerun::BasePassedAtOnce => tally.reruns_after_a_base_pass += 1,
                    _ => panic!("an agent ran again for {}, whose result was sound", item.id),
                }
            }
        }
    }
}

struct Progress {
    delivered: usize,
    since: Instant,
}

impl Progress {
    fn is_complete(&mut self, Stage { s, projects, .. }: &Stage) -> bool {
        let delivered = projects.iter().map(|project| project.deliveries(s).len()).sum();
        if delivered > self.delivered {
            *self = Progress { delivered, since: Instant::now() };
        }
        let items: usize = projects.iter().map(|project| project.items.len()).sum();
        assert!(self.since.elapsed() < PATIENCE, "stuck with {delivered} of {items} delivered");
        delivered == items && projects.iter().all(|project| project.is_finished(s))
    }
}

/// What a host's operator has set up: the services, and beside them `run` in each repository in
/// turn, and `clean`.
struct Cron<'a> {
    stage: &'a Stage,
    host: &'static str,
    turns: usize,
    job: Option<Child>,
}

impl Cron<'_> {
    fn turn(&mut self) {
        let (stage, clones) = (self.stage, self.stage.clones(self.host));
        // Each restarts the other. With both gone, that is up to systemd.
        if [Role::Keeper, Role::Watchdog].iter().all(|it| stage.cast(self.host, *it).is_empty()) {
            ran(&mut stage.s.tenure_on(self.host, &[&["up"], &clones[..]].concat()));
        }
        if self.is_busy() {
            return;
        }
        let args = match clones.get(self.turns % (clones.len() + 1)) {
            Some(clone) => ["run", "--repo", clone],
            None => ["clean", "--repo", clones[0]],
        };
        let log = stage.s.root.join(format!("{}.log", self.host));
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut job = stage.s.tenure_on(self.host, &args);
        self.job = Some(job.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        self.turns += 1;
    }

    fn is_busy(&mut self) -> bool {
        self.job.as_mut().is_some_and(|job| job.try_wait().unwrap().is_none())
    }

    fn end(mut self) {
        let s = &self.stage.s;
        until("the last run ends", || !self.is_busy());
        until("the last worker ends", || {
            let status = ran(&mut s.tenure_on(self.host, &["status", "--json"])).ok().json();
            status["workers"] == serde_json::json!([])
        });
        ran(&mut s.tenure_on(self.host, &["down"])).ok();
    }
}
