//! The evidence that a round went through questions, reviews, decisions, stacks and the queue.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::{Backlog, Hurdle, Schedule};
use super::stage::Stage;
use crate::harness::ran;

/// Counts the stages, and asserts those that come about whatever the timing is.
pub fn count(stage: &Stage, schedule: &Schedule) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::<String, usize>::new();
    let stages = stage.s.read("stages");
    for line in BTreeSet::from_iter(stages.lines()) {
        *counts.entry(line.split_once(' ').unwrap().1.into()).or_default() += 1;
    }
    for backlog in &schedule.backlogs {
        if backlog.is_reviewed {
            assert_every_hurdle_was_taken(stage, backlog);
        }
        *counts.entry("landing of a batch".into()).or_default() += batches(stage, backlog);
        if backlog.queue.1 == 1 && backlog.merges {
            *counts.entry("parallel check".into()).or_default() += parallel_checks(stage, backlog);
        }
    }
    counts
}

/// Whether a reviewer or the person asked for another agent.
pub fn was_sent_back(stage: &Stage, item: &str) -> bool {
    ["finding", "revise", "reject"].iter().any(|what| happened(stage, item, what))
}

fn happened(stage: &Stage, item: &str, what: &str) -> bool {
    stage.s.read("stages").lines().any(|line| line == format!("{item} {what}"))
}

fn assert_every_hurdle_was_taken(stage: &Stage, backlog: &Backlog) {
    let files = files_of(stage, backlog, "main").unwrap();
    for item in &backlog.items {
        let id = &item.id;
        let (what, needs_a_fix) = match item.hurdle {
            Hurdle::Nothing => (None, false),
            Hurdle::Question => (Some("answer"), false),
            Hurdle::Finding => (Some("finding"), true),
            Hurdle::Revise => (Some("revise"), true),
            Hurdle::Reject => (Some("reject"), true),
        };
        for what in what.into_iter().chain(item.depends_on.as_ref().map(|_| "stacked")) {
            assert!(happened(stage, id, what), "{id} has landed, and never came to `{what}`");
        }
        let is_fixed = files.lines().any(|file| file == format!("fix-{id}"));
        assert_eq!(is_fixed, needs_a_fix, "whether {id} has landed with a fix");
    }
}

/// The moves of the target that brought the work of several items.
fn batches(stage: &Stage, backlog: &Backlog) -> usize {
    if backlog.queue.1 == 1 {
        return 0;
    }
    let target = &stage.project(backlog.name).target;
    let tips = stage.s.git_in(target, &["rev-list", "--walk-reflogs", "refs/heads/main"]);
    let items = Vec::from_iter(tips.lines().filter_map(|tip| items_in(stage, backlog, tip)));
    items.windows(2).filter(|pair| pair[0].difference(&pair[1]).count() > 1).count()
}

/// The checks that saw the work of several items which the target lacked.
pub fn parallel_checks(stage: &Stage, backlog: &Backlog) -> usize {
    let project = stage.project(backlog.name);
    let is_parallel = |line: &str| {
        let mut words = line.strip_prefix(backlog.name)?.split_whitespace();
        let landed = items_in(stage, backlog, words.next()?)?;
        let seen = BTreeSet::from_iter(words.filter_map(|file| project.item_of(file)).cloned());
        (seen.difference(&landed).count() > 1).then_some(())
    };
    stage.s.read("checked").lines().filter_map(is_parallel).count()
}

fn items_in(stage: &Stage, backlog: &Backlog, commit: &str) -> Option<BTreeSet<String>> {
    let (files, project) = (files_of(stage, backlog, commit)?, stage.project(backlog.name));
    Some(files.lines().filter_map(|file| project.item_of(file)).cloned().collect())
}

/// `None` if the commit was dropped and pruned.
fn files_of(stage: &Stage, backlog: &Backlog, commit: &str) -> Option<String> {
    let mut git = stage.s.command("git");
    git.current_dir(&stage.project(backlog.name).target).args(["ls-tree", "--name-only", commit]);
    Some(ran(&mut git)).filter(|it| it.code == 0).map(|it| it.stdout)
}
