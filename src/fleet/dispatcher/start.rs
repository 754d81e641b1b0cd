//! Carries out a plan. Each item is reserved in the ledger, claimed in the store, and then sent to
//! the daemon.
//!
//! Where each claim would cross a network, all of a cycle's items are reserved first and then
//! claimed in one request.

use std::collections::HashMap;
use std::time::Instant;

use tenure_lease::{Change, Holder, ItemId, Record, Swap};

use super::base_check::Verdict;
use super::tidier::Tidier;
use super::{Cycle, Dispatcher, Event};
use crate::admit::broker::{Broker, ReservationRequest, SpareCapacity};
use crate::admit::job::{Order, Work};
use crate::agent::{self, Agent};
use crate::backlog::Item;
use crate::backlog::description::Description;
use crate::base::error::{Error, Result};
use crate::domain::config::{Config, DEFAULT_AGENT};
use crate::domain::lifecycle::{self, History, Review};
use crate::domain::message;
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, FirstStep, Start};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::target::Target;
use crate::domain::worker::{Task, Worker};
use crate::fleet::project::Survey;
use crate::git::Oid;
use crate::git::trailer::{Trailer, Trailers};
use crate::store::ledger::{Filter, Kind, Locked};

enum Started {
    /// The item was started or reserved, or it waits for the base check.
    Yes,
    /// The plan is out of date.
    Replan,
    Refused(Refusal),
}

impl Started {
    fn allows_more(&self) -> bool {
        match self {
            Started::Yes | Started::Replan => true,
            Started::Refused(refusal) => refusal.reason == Reason::Raced,
        }
    }
}

/// An item that is reserved, and has yet to be claimed and sent.
struct Reserved {
    row: Worker,
    claim: Change,
    order: Order,
    title: String,
    attempt: u32,
}

/// What every start of one cycle shares.
struct StartContext<'a> {
    broker: &'a Broker,
    survey: &'a Survey,
    reviewer: Option<Agent>,
    target: Target,
    tip: Oid,
}

impl Dispatcher {
    pub(super) fn start(
        &mut self,
        broker: &Broker,
        cycle: &mut Cycle,
        most: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let config = &cycle.survey.config;
        let (reviewer, target) = (self.project.reviewer(config)?, self.project.target(config)?);
        let tip = self.project.tip(&target)?;
        let context = StartContext { broker, survey: &cycle.survey, reviewer, target, tip };
        let batch_size = if self.project.is_shared() { usize::MAX } else { 1 };
        let mut starts = cycle.plan.start.iter().take(most).peekable();
        while starts.peek().is_some() && cycle.refusal.is_none() {
            let (mut batch, mut outcomes) = (Vec::new(), Vec::new());
            for start in starts.by_ref().take(batch_size) {
                let outcome = self.begin(&context, start, &mut batch, report);
                let go_on = outcome.as_ref().is_ok_and(Started::allows_more);
                outcomes.push(outcome);
                if !go_on {
                    break;
                }
            }
            outcomes.extend(self.claim_and_send(&context, batch, report));
            for outcome in outcomes {
                match outcome? {
                    Started::Yes => {}
                    Started::Refused(refusal) if refusal.reason != Reason::Raced => {
                        cycle.refusal = Some(refusal);
                    }
                    Started::Replan | Started::Refused(_) => cycle.again = true,
                }
            }
        }
        Ok(())
    }

    /// Reserves the item, or starts the check of the target that has to come first.
    fn begin(
        &mut self,
        context: &StartContext<'_>,
        start: &Start,
        batch: &mut Vec<Reserved>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        let (repo, tip) = (&self.project.repo, &context.tip);
        let landed = start.agent.is_some()
            && self.base_check.passed_on_another_tip(tip)
            && Trailer::is_on(&repo.git(), tip)?;
        match self.base_check.verdict(start.agent.is_some(), tip, landed, Instant::now()) {
            Verdict::Start => self.reserve_item(context, start, batch, report),
            Verdict::Wait => Ok(Started::Yes),
            Verdict::StartCheck => {
                let ask = ReservationRequest::new(Task::Baseline, repo.clone(), None);
                let row = match context.broker.reserve(&ask)? {
                    Ok(row) => row,
                    Err(refusal) => return Ok(Started::Refused(refusal)),
                };
                self.base_check.started(row.id, tip.clone());
                let work = Work::Baseline { commit: tip.clone() };
                self.send(context, row, work, (context.target.to_string(), 0), report)
            }
        }
    }

    fn reserve_item(
        &mut self,
        context: &StartContext<'_>,
        start: &Start,
        batch: &mut Vec<Reserved>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        let StartContext { broker, survey, reviewer, target, .. } = context;
        let (item, config) = (&survey.backlog.items[start.index], &survey.config);
        let old = survey.record(&item.id);
        if let Some(rebuilt) = self.lost_lease(context, &item.id)? {
            let change = Change::put(survey.versions.get(&item.id), rebuilt.clone());
            if let Swap::Won(_) = self.project.leases.store().swap(change)? {
                let warning = "its lease was deleted or set back, and is rebuilt from the ledger";
                report(Event::Warning(format!("{}: {warning}", item.id)));
                self.report_if_parked(broker, &rebuilt, report)?;
            }
            return Ok(Started::Replan);
        }
        let history = old.map(History::of).unwrap_or_default();
        // A result in review stays meant for its target, whatever is checked out by now.
        let own = history.review.as_ref().map(|review| &review.target);
        let own = own.filter(|own| {
            *own != target && (history.accepted.is_some() || config.work.target.is_none())
        });
        let target = &own.filter(|own| self.project.tip(own).is_ok()).unwrap_or(target).clone();
        let needs_review = reviewer.is_some() && history.opinion.is_none();
        let result = history.result;
        if let Some(Review { target, published: Some(published), .. }) = &history.review {
            // Another host may have made it. If the branch is gone, the worker finds that out.
            let _ = target.fetch(&self.project.repo.git(), &published.branch, &published.commit);
        }
        let lacks_result = self.project.lacks(result.as_ref().map(|result| &result.commit))?;
        let attempt = match plan::first_step(old, start.agent.is_some(), lacks_result, survey.now) {
            FirstStep::Claim { attempt } => attempt,
            FirstStep::DropResult(record) => {
                let change = Change::put(survey.versions.get(&item.id), *record);
                // Whether this write wins or loses, the plan is out of date.
                let _ = self.project.leases.store().swap(change)?;
                return Ok(Started::Replan);
            }
        };
        let no_trailer_in =
            self.known_trailers.none_in(&self.project.repo, &context.tip, &item.id)?;
        // With several remotes, the pull request may be in another repository than the issue.
        let mut issues = config.backlog.github.as_ref().and_then(|github| github.repo.as_deref());
        if let Some(own) = item.issue_repository()
            && (issues.is_some() || self.project.repo.git().config()?.remotes().len() > 1)
        {
            issues = Some(own);
        }
        let (prompt, description) = match texts(config, item, issues, &start.role, attempt) {
            Ok(texts) => texts,
            Err(why) => {
                let hint = "correct the item, or the template in tenure.toml; `{{ item.FIELD | default('') }}` allows for a missing field";
                report(Event::BadPrompt(
                    item.id.clone(),
                    Error::usage(format!("{}: {why}", item.id)).hint(hint),
                ));
                self.postponed.postpone(&item.id, why, 1, self.retry_policy);
                return Ok(Started::Replan);
            }
        };
        let choice = start.agent.as_ref();
        let agent = self.project.author(config, choice.map_or(DEFAULT_AGENT, |it| &it.name))?;
        let ask = ReservationRequest {
            task: Task::Item {
                item: item.id.clone(),
                role: start.role.clone(),
                store: config.lease.store.clone(),
            },
            repo: self.project.repo.clone(),
            agent: choice.and(agent.as_ref()).map(Agent::identity),
            needs_review,
            cap: choice.map(|it| it.cap).unwrap_or_default(),
            spare: start.spare.map(|starts| SpareCapacity { since: survey.since, starts }),
        };
        let mut amended = None;
        let keep_claim = |locked: &Locked<'_>, row: &Worker| {
            let holder =
                Holder::attempt(row.dispatcher.host(), &survey.ledger_id, &row.id.to_string());
            let fresh = Record::new(item.id.clone(), &start.role, holder, config.lease.ttl);
            let record = lifecycle::in_project(lifecycle::claim(fresh, old), &row.repo.subdir);
            let reason = choice.and_then(|it| it.reason.clone());
            let amend =
                |row: &mut Worker| (row.claim, row.agent_reason) = (Some(record.into()), reason);
            amended = Some(locked.amend(row.id, amend)?);
            Ok(())
        };
        let row = match broker.reserve_with(&ask, keep_claim)? {
            Ok(row) => amended.unwrap_or(row),
            Err(refusal) => return Ok(Started::Refused(refusal)),
        };
        crate::base::fault::point("reserved");
        let record =
            *row.claim.clone().ok_or_else(|| Error::failed("the reservation has no claim"))?;
        let token = record.token.clone();
        let claim = Change::put(survey.versions.get(&item.id), record);
        let order = Order {
            token,
            description,
            agent,
            reviewer: reviewer.clone(),
            prompt,
            target: target.clone(),
            dependencies: self.project.landed_dependencies(item, target, survey),
            parents: survey.facts(&HashMap::new()).parents(item),
            no_trailer_in,
            backlog_paths: survey.backlog_paths.clone(),
            backlog_fingerprint: self.project.backlog_fingerprint(),
        };
        batch.push(Reserved { row, claim, order, title: item.title.clone(), attempt });
        Ok(Started::Yes)
    }

    /// The item's lease as the ledger knows it, if the store has lost that. A person's
    /// `lease release --force` is no loss.
    fn lost_lease(&self, context: &StartContext<'_>, item: &ItemId) -> Result<Option<Record>> {
        let StartContext { broker, survey, .. } = context;
        let rows = broker.ledger.attempts(item, Some(&self.project.repo))?;
        // A worker that came after the survey is for the next one to see.
        let ran = |row: &Worker| row.process.is_some() && row.id <= survey.since;
        let Some(last) = rows.into_iter().rfind(ran) else { return Ok(None) };
        let (stored, id) = (survey.record(item), &survey.ledger_id);
        let rebuilt = plan::rebuilt_lease(stored, &last, id, self.retry_policy, survey.now);
        if rebuilt.is_none() || !last.repo.is_same_project(&self.project.repo) {
            return Ok(None);
        }
        // Another host may have landed the item since, and tidied its lease away.
        let (repo, generation) =
            (&self.project.repo, last.claim.as_ref().map_or(1, |it| it.generation));
        if stored.is_none() && self.project.is_shared() {
            let written =
                Trailers::for_item(&repo.git(), item, &repo.subdir, &[context.tip.as_str()])?;
            if written.iter().any(|it| it.generation >= generation) {
                return Ok(None);
            }
        }
        let (kinds, item) = (vec![Kind::Override.into_str()], Some(item.to_string()));
        let forced = Filter { kinds, item, since: Some(last.reserved_at), ..Filter::default() };
        Ok(if broker.ledger.events(&forced)?.is_empty() { rebuilt } else { None })
    }

    /// Every reservation ends up sent or revoked, whatever becomes of the others.
    fn claim_and_send(
        &mut self,
        context: &StartContext<'_>,
        batch: Vec<Reserved>,
        report: &mut dyn FnMut(Event),
    ) -> Vec<Result<Started>> {
        let claims: Vec<Change> = batch.iter().map(|reserved| reserved.claim.clone()).collect();
        let swaps = self.project.leases.store().swap_each(&claims);
        let conclude = |(Reserved { row, order, title, attempt, .. }, claimed): (
            Reserved,
            Result<Swap, _>,
        )| {
            if !matches!(claimed, Ok(Swap::Won(_))) {
                // If the claim was written and only its answer was lost, this frees the lease too,
                // because its holder is no longer live.
                context.broker.revoke(row.id, Ending::Revoked.because("the claim was not won"))?;
                return claimed.map(|_| Started::Replan).map_err(Error::from);
            }
            crate::base::fault::point("claimed");
            self.send(context, row, Work::Attempt(Box::new(order)), (title, attempt), report)
        };
        batch.into_iter().zip(swaps).map(conclude).collect()
    }

    fn send(
        &mut self,
        context: &StartContext<'_>,
        row: Worker,
        work: Work,
        (title, attempt): (String, u32),
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        // The worker counts as our own even if the send fails, because a send whose outcome is
        // unknown keeps the reservation.
        self.own.insert(row.id);
        if let Err(refusal) = context.broker.send(&row, &context.survey.config, work)? {
            return Ok(Started::Refused(refusal));
        }
        self.tidier.iter_mut().for_each(Tidier::count_start);
        report(Event::Started { worker: Box::new(row), title, attempt });
        Ok(Started::Yes)
    }
}

/// The item's prompt and description. Fails, with the cause, if a template does not fit the item.
fn texts(
    config: &Config,
    item: &Item,
    issues: Option<&str>,
    role: &str,
    attempt: u32,
) -> Result<(String, Description), String> {
    let template = plan::role_of(config, item).1.and_then(|role| role.prompt.as_ref());
    let prompt = agent::prompt(template, item, role, attempt, config.work.check.as_deref())
        .map_err(|cause| format!("the prompt of the role {role} does not fit it: {cause}"))?;
    let mut description = Description::of(item, issues);
    if let Some(template) = &config.work.commit_subject {
        description.subject =
            message::configured(description.subject, template, item, role, attempt)
                .map_err(|cause| format!("`commit_subject` does not fit it: {cause}"))?;
    }
    Ok((prompt, description))
}
