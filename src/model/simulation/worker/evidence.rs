//! The modelled check and reviewer, and what a diff shows.

use super::{Performed, Worker};
use crate::domain::attempt::{Event, OldStandard, Scan};
use crate::domain::finding::{Finding, Opinion, Severity, Verdict};
use crate::domain::flag::{Flag, FlagKind};
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::pack_id::PackId;
use crate::model::simulation::faults::Fault;
use crate::model::simulation::git::{CommitId, Quality, id, oid};
use crate::model::simulation::scenario::Flaw;
use crate::model::simulation::tally::Path;
use crate::model::simulation::{Millis, SECOND, Simulation};

const LONGEST_CHECK: Millis = 40 * SECOND;

fn failed_check() -> Outcome {
    Ending::CheckFailed.because("`make test` exited with 1")
}

impl Simulation {
    fn quality(&self, result: &Saved) -> Quality {
        self.git.change_of(id(&result.commit)).quality
    }

    pub(super) fn find_protected(&self, result: &Saved) -> Event {
        Event::Protected(
            (self.quality(result) == Quality::EditsProtectedFile).then(|| "tenure.toml".into()),
        )
    }

    pub(super) fn pack(&mut self, result: &Saved) -> Event {
        self.tally.reach(Path::Packed);
        Event::Packed(PackId::of(&result.commit))
    }

    pub(super) fn scan(&mut self, it: &Worker, result: &Saved) -> Event {
        let mut scan = Scan::default();
        match self.quality(result) {
            Quality::HasSecret => scan.flags.push(FlagKind::Secret.because("a key")),
            Quality::EditsTests | Quality::WeakensTests if !self.has(Flaw::TrustsChangedTests) => {
                let commit = oid(self.git.with_old_tests(id(&result.commit)));
                let touched = vec![(FlagKind::TestsChanged, "tests".into())];
                scan.old_standard = Some(OldStandard { commit, touched });
            }
            _ => {}
        }
        self.progress(it).flags.clone_from(&scan.flags);
        Event::Scanned(scan)
    }

    pub(super) fn add_flags(&mut self, it: &Worker, flags: &[Flag]) -> Event {
        if flags.iter().any(|flag| flag.kind == FlagKind::TestsChanged) {
            self.tally.reach(Path::ChangedTestsHeld);
        }
        self.progress(it).flags.extend_from_slice(flags);
        Event::Done
    }

    pub(super) fn check(&mut self, it: &mut Worker, mut commit: CommitId) -> Performed {
        if self.is_superseded(it) {
            self.tally.reach(Path::Superseded);
            return Ok(Some(Event::Superseded));
        }
        if !self.has_waited(it, LONGEST_CHECK)? {
            return Ok(None);
        }
        if self.has(Flaw::ChecksResultAlone) && it.entry.is_some() {
            commit = self.progress(it).result.as_ref().map_or(commit, |result| id(&result.commit));
        }
        if !self.git.commits[commit].passes() {
            // In the queue, a failure on top of other candidates may be theirs.
            let base = self.git.parent(commit);
            let is_own = !self.is_in_line(it) || self.git.contains(self.git.target, base);
            let is_old_standard = self.git.change_of(commit).quality == Quality::WeakensTests;
            if is_own && self.git.commits[base].passes() && !is_old_standard {
                self.find_fault(it);
            }
            return Err(failed_check());
        }
        it.had_false_alarm = self.now < self.checks_fail_until || self.meets(Fault::FlakyCheck);
        if it.had_false_alarm {
            return Err(failed_check());
        }
        self.git.commits[commit].was_checked = true;
        Ok(Some(Event::Done))
    }

    pub(super) fn check_base(&mut self, it: &mut Worker, base: CommitId) -> Performed {
        if !self.has_waited(it, LONGEST_CHECK)? {
            return Ok(None);
        }
        if self.now < self.checks_fail_until || !self.git.commits[base].passes() {
            self.tally.reach(Path::BaseFails);
            return Err(failed_check());
        }
        // Nobody can tell this from a fault of the result.
        if it.had_false_alarm {
            self.find_fault(it);
        }
        Ok(Some(Event::Done))
    }

    pub(super) fn run_reviewer(&mut self, it: &mut Worker, result: &Saved) -> Performed {
        let earlier = it.lease.history().opinion.clone().filter(|_| !self.progress(it).launched);
        let opinion = match earlier {
            Some(opinion) => opinion,
            None if !self.has_waited(it, 30 * SECOND)? => return Ok(None),
            None => self.form_opinion(it, result),
        };
        self.progress(it).opinion = Some(opinion.clone());
        Ok(Some(Event::Reviewed(opinion)))
    }

    fn form_opinion(&mut self, it: &Worker, result: &Saved) -> Opinion {
        if self.meets(Fault::SilentReviewer) {
            return match self.has(Flaw::SilenceApproves) {
                true => Opinion::Given(Verdict::default()),
                false => Opinion::Missing("the reviewer crashed".into()),
            };
        }
        if self.quality(result) != Quality::HidesFault {
            self.git.change_mut(id(&result.commit)).passed_review = true;
            return Opinion::Given(Verdict::default());
        }
        self.find_fault(it);
        let finding = Finding {
            severity: Severity::High,
            title: "Off by one".into(),
            detail: None,
            file: None,
            line: None,
            probe: None,
            confirmed: false,
            refuted: false,
        };
        Opinion::Given(Verdict { summary: String::new(), findings: vec![finding] })
    }
}
