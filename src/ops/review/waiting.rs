//! Reads what waits for a person, and writes one decision about it.

use std::collections::HashMap;

use tenure_lease::{Change, ItemId, Record, State as LeaseState, Swap};

use super::{Entry, EntryKind, Shown};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::quote::typed;
use crate::domain::finding::Opinion;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Saved};
use crate::domain::plan::{self, Standing, State};
use crate::domain::suggestion::Decision;
use crate::fleet::project::{Overrides, Project, Survey, SurveyMode};
use crate::fleet::updates;
use crate::ops::{BacklogRef, packs};
use crate::store::ledger::{Event, Kind, Ledger};
use crate::work::land::mergeable::Mergeable;

pub struct Waiting {
    pub project: Project,
    pub survey: Survey,
    ledger: Ledger,
    standings: Vec<Standing>,
}

impl Waiting {
    pub fn read(home: &Home, backlog: &BacklogRef, mode: SurveyMode) -> Result<Waiting> {
        let mut project = backlog.open(home, Overrides::default())?;
        let ledger = if mode == SurveyMode::View {
            Ledger::open_read_only(home)?
        } else {
            Ledger::open(home)?
        };
        let survey = project.survey(&ledger, mode)?;
        let standings = plan::standings(&survey.facts(&HashMap::new()));
        Ok(Waiting { project, survey, ledger, standings })
    }

    pub fn entries(&mut self) -> Result<Vec<Entry>> {
        let mergeable = self.project.mergeable(&self.survey)?;
        let listed = Vec::from_iter(self.survey.backlog.items.iter().map(|item| &item.id));
        let is_listed: std::collections::HashSet<_> = listed.iter().collect();
        let mut others =
            Vec::from_iter(self.survey.leases.keys().filter(|id| !is_listed.contains(id)));
        others.sort_by_key(|id| self.survey.record(id).map(|record| record.claimed_at));
        let mut entries = Vec::new();
        for (at, id) in listed.iter().chain(&others).enumerate() {
            let Some(record) = self.survey.record(id) else { continue };
            let at = (at < listed.len()).then_some(at);
            entries.extend(
                self.suggestion(id)
                    .map_or_else(|| self.of_item(record, at, &mergeable), |it| Ok(Some(it)))?,
            );
        }
        for pack in packs::list(&self.project.repo, false)? {
            let history =
                pack.item.as_ref().and_then(|item| self.survey.record(item)).map(History::of);
            let summary = history.and_then(|it| it.summary).or(pack.message).unwrap_or_default();
            let why = pack.item.map(|item| format!("from {item}")).unwrap_or_default();
            entries.push(Entry { summary, why, ..Entry::new(EntryKind::Pack, pack.id, &pack.why) });
        }
        entries.sort_by_key(Entry::urgency);
        let is_clean =
            |it: &Entry| it.is_clean && it.with_parents(&entries).iter().all(|it| it.is_clean);
        let clean = Vec::from_iter(entries.iter().map(is_clean));
        entries.iter_mut().zip(clean).for_each(|(entry, is_clean)| entry.is_clean = is_clean);
        Ok(entries)
    }

    pub fn find(&mut self, id: &str) -> Result<Entry> {
        let entry = self.entries()?.into_iter().find(|entry| entry.id == id);
        entry.ok_or_else(|| self.not_waiting(id))
    }

    pub fn not_waiting(&self, id: &str) -> Error {
        let hint = "`tenure review` lists what waits";
        let record = id.parse().ok().and_then(|id| self.survey.record(&id));
        match (self.standing(id), record.and_then(|it| History::of(it).suggestion?.decision)) {
            (Some(Standing { state, why, .. }), _) => {
                let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
                Error::failed(format!("{id} waits for no decision: it is {state}{why}"))
                    .hint(format!("see `tenure why {}`", typed(id)))
            }
            (_, Some(Decision::Rejected)) => {
                Error::failed(format!("{id} was turned down already")).hint(hint)
            }
            (_, Some(Decision::Accepted(item))) => {
                let item = item.map(|item| format!(", as {item}")).unwrap_or_default();
                Error::failed(format!("{id} was accepted already{item}")).hint(hint)
            }
            (None, None) => {
                Error::not_found(format!("{id} is no item, pack or suggestion")).hint(hint)
            }
        }
    }

    pub fn standing(&self, id: &str) -> Option<&Standing> {
        self.position(id).map(|at| &self.standings[at])
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.survey.backlog.items.iter().position(|item| item.id.as_str() == id)
    }

    pub fn record(&self, id: &ItemId) -> Result<&Record> {
        self.survey.record(id).ok_or_else(|| self.not_waiting(id.as_str()))
    }

    /// Writes the record over the one that was read, and records what the person did.
    pub fn decide(&self, record: Record, what: &str, text: &str) -> Result<()> {
        let id = record.item.clone();
        let change = Change::put(self.survey.versions.get(&id), record);
        if self.project.leases.store().swap(change)? == Swap::Lost {
            return Err(Error::busy(format!("{id} was decided on, or worked further, just now"))
                .hint(format!("look with `tenure show {}`", typed(&id))));
        }
        crate::base::fault::point("decision_stored");
        self.note(&id, what, text)?;
        updates::tell(&self.project, &self.ledger);
        Ok(())
    }

    pub fn note(&self, id: &ItemId, what: &str, text: &str) -> Result<()> {
        super::shown::forget(&self.project.repo, id.as_str());
        let gap = if text.is_empty() { "" } else { ": " };
        self.record_event(id, format!("{id} was {what} by {}{gap}{text}", self.decider()?))
    }

    pub fn record_event(&self, id: &ItemId, text: String) -> Result<()> {
        let (repo, item) = (Some(self.project.repo.project_dir()), Some(id.clone()));
        self.ledger.lock(|locked| {
            locked.make_room();
            locked.record(&Event { repo, item, ..Event::new(Kind::Decision, text) })
        })
    }

    pub fn decider(&self) -> Result<String> {
        crate::work::decision::decider(&self.project.repo)
    }

    pub fn suggestion(&self, id: &ItemId) -> Option<Entry> {
        let suggestion = self.survey.open_suggestion(id, &self.project.repo.subdir)?;
        let why = suggestion.decision.map(|_| "accepting it was interrupted; accept it again");
        Some(Entry {
            why: why.unwrap_or_default().into(),
            summary: suggestion.body,
            after: suggestion.after,
            findings: Vec::from_iter(suggestion.finding),
            ..Entry::new(EntryKind::Suggestion, id, &suggestion.title)
        })
    }

    /// For an item that is done, is being accepted or was turned down. Its summary and flags can still be read.
    pub fn finished(&self, id: &str) -> Result<Option<Entry>> {
        let Some(at) = self.position(id) else { return Ok(None) };
        let item = &self.survey.backlog.items[at].id;
        // The survey keeps no record that a worker holds.
        let settled = self.survey.record(item);
        let stored =
            if settled.is_some() { None } else { self.project.leases.store().read(item)? };
        let Some(record) = settled.or(stored.as_ref().and_then(|it| it.record())) else {
            return Ok(None);
        };
        let history = History::of(record);
        let (kind, work) = match self.standings[at].state {
            State::Done => (EntryKind::Result, history.delivered.clone().and_then(|it| it.result)),
            State::Parked => (EntryKind::Parked, history.review.as_ref().and_then(|it| it.work())),
            State::Running
                if let Some(review) =
                    history.review.as_ref().filter(|_| history.accepted.is_some()) =>
            {
                (EntryKind::Result, review.work())
            }
            _ => return Ok(None),
        };
        let entry = Entry {
            is_decided: kind == EntryKind::Result,
            ..self.entry(kind, record, history, Some(at))?
        };
        self.with_change(entry, work.map(as_shown)).map(Some)
    }

    /// `at` is the item's place in the backlog.
    fn of_item(
        &self,
        record: &Record,
        at: Option<usize>,
        all: &[Mergeable],
    ) -> Result<Option<Entry>> {
        let (history, state) = (History::of(record), at.map(|at| self.standings[at].state));
        if state == Some(State::Parked) && !history.rejected {
            let kind = match history.setback.as_ref().map(|it| it.ending) {
                Some(Ending::Asked) => EntryKind::Question,
                Some(Ending::Declined) => EntryKind::Declined,
                _ => EntryKind::Parked,
            };
            let work = history.feedback.iter().rev().find_map(|it| it.work.clone());
            return self
                .with_change(self.entry(kind, record, history, at)?, work.map(as_shown))
                .map(Some);
        }
        let waits = record.state == LeaseState::Review && state != Some(State::Done);
        // A result that became a pack is listed as that.
        let review = history
            .review
            .clone()
            .filter(|it| waits && (it.published.is_some() || it.packs.is_empty()));
        let Some(review) = review else { return Ok(None) };
        let mut entry = self.entry(EntryKind::Result, record, history, at)?;
        // It cannot land if it has left the backlog, or waits for a dependency.
        entry.is_clean =
            state == Some(State::Review) && !entry.needs_attention && review.packs.is_empty();
        entry.after = review.parents.iter().map(|parent| parent.item.clone()).collect();
        let (Some(own), Some(work)) = (all.iter().find(|it| it.item == record.item), review.work())
        else {
            return Ok(Some(entry));
        };
        entry.mergeable = Some(own.conflicts.is_empty());
        entry.conflicts = own.describe_conflicts(&self.project.repo.git(), all)?;
        // A person may have rebased the branch.
        let fork = own.fork.clone().filter(|_| own.tip != work.commit && review.parents.is_empty());
        let change = Shown {
            base: fork.unwrap_or(work.base),
            commit: own.tip.clone(),
            published: work.commit,
        };
        self.with_change(entry, Some(change)).map(Some)
    }

    fn entry(
        &self,
        kind: EntryKind,
        record: &Record,
        history: History,
        at: Option<usize>,
    ) -> Result<Entry> {
        let title = at.map(|at| self.survey.backlog.items[at].title.clone()).or(history.title);
        // A shared store is not given what a program printed. This host has it, if the item ran here.
        let rows = self.ledger.attempts(&record.item, Some(&self.project.repo))?;
        let mut flags = history.flags;
        for flag in &mut flags {
            let mut own = rows.iter().rev().flat_map(|row| &row.progress.flags);
            *flag = own.find(|it| it.detail.starts_with(&flag.detail)).unwrap_or(flag).clone();
        }
        let said_here = rows
            .into_iter()
            .rfind(|row| row.progress.launched)
            .and_then(|row| row.progress.summary);
        let findings = history.opinion.as_ref().map_or(&[][..], Opinion::findings).to_vec();
        let handed_back =
            history.setback.filter(|it| it.ending.is_agents_choice()).map(|it| it.cause);
        Ok(Entry {
            why: at
                .filter(|_| handed_back.is_none())
                .map(|at| self.standings[at].why.clone())
                .unwrap_or_default(),
            summary: handed_back.or(history.summary).or(said_here).unwrap_or_default(),
            needs_attention: flags
                .iter()
                .any(|flag| flag.kind.holds(&self.survey.config.verify.allow))
                || findings.iter().any(|finding| !finding.refuted),
            flags,
            findings,
            usd: history.spent.map(|it| it.usd).filter(|usd| *usd > 0.0),
            tokens: history.spent.map(|it| it.tokens),
            ..Entry::new(kind, &record.item, &title.unwrap_or_default())
        })
    }

    fn with_change(&self, mut entry: Entry, change: Option<Shown>) -> Result<Entry> {
        if let Some(change) = change
            && !self.project.lacks(Some(&change.commit))?
        {
            entry.size = Some(self.project.repo.git().change_size(&change.base, &change.commit)?);
            (entry.commit, entry.change) = (Some(change.commit.clone()), Some(change));
        }
        Ok(entry)
    }
}

fn as_shown(work: Saved) -> Shown {
    Shown { base: work.base, published: work.commit.clone(), commit: work.commit }
}
