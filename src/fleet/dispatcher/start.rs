//! Carrying out a plan: preflight, reserve, claim, send.
//!
//! Where each claim would cross a network, all of a cycle's items are reserved first and then
//! claimed in one request.

use tenure_lease::{Change, Holder, Record, Swap};

use super::baseline::{Baseline, Verdict};
use super::{Cycle, Dispatcher, Event};
use crate::admit::broker::{Ask, Broker, Spare};
use crate::admit::job::{Order, Work};
use crate::agent::{self, Agent};
use crate::base::error::{Error, Result};
use crate::domain::config::Config;
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, Start};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::target::Target;
use crate::domain::worker::{Task, Worker};
use crate::fleet::project::Survey;
use crate::git::Oid;

enum Started {
    /// Or it will be, with nothing more to do about it now.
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
struct Booking {
    row: Worker,
    claim: Change,
    order: Order,
    title: String,
    attempt: u32,
}

/// What every start of one cycle shares.
struct Launchpad<'a> {
    broker: &'a Broker,
    survey: &'a Survey,
    agent: Agent,
    target: Target,
}

impl Dispatcher {
    /// Finds what would make every attempt fail, before anything is claimed.
    pub fn preflight(&mut self, config: &Config) -> Result<(Agent, Target)> {
        let target = self.project.target(config)?;
        target.check_usable(&self.project.repo.git(), config.work.land)?;
        let agent = Agent::resolve(
            &config.agent,
            &self.project.overrides.command,
            &self.project.repo.root,
        )?;
        if let Some(path) =
            config.work.copy.iter().find(|path| !self.project.repo.root.join(path).exists())
        {
            let message = format!(
                "`copy` in {} names {}, which does not exist",
                self.project.config_file().display(),
                path.display()
            );
            return Err(Error::usage(message).hint("create it, or take it off the list"));
        }
        Ok((agent, target))
    }

    pub(super) fn start(
        &mut self,
        broker: &Broker,
        cycle: &mut Cycle,
        most: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let (config, root) = (&cycle.survey.config, &self.project.repo.root);
        let agent = Agent::resolve(&config.agent, &self.project.overrides.command, root)?;
        let target = self.project.target(config)?;
        let tip = self.project.tip(&target)?;
        let pad = Launchpad { broker, survey: &cycle.survey, agent, target };
        let batch = if self.project.is_shared() { usize::MAX } else { 1 };
        let mut starts = cycle.plan.start.iter().take(most).peekable();
        while starts.peek().is_some() && cycle.refusal.is_none() {
            let (mut booked, mut outcomes) = (Vec::new(), Vec::new());
            for start in starts.by_ref().take(batch) {
                let outcome = self.begin(&pad, start, &tip, &mut booked, report);
                let go_on = outcome.as_ref().is_ok_and(Started::allows_more);
                outcomes.push(outcome);
                if !go_on {
                    break;
                }
            }
            outcomes.extend(self.claim_and_send(&pad, booked, report));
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

    /// Books the item, or starts the check of the target that has to come first.
    fn begin(
        &mut self,
        pad: &Launchpad<'_>,
        start: &Start,
        tip: &Oid,
        booked: &mut Vec<Booking>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        let (work, repo) = (&pad.survey.config.work, &self.project.repo);
        let verdict = match start.launches && Baseline::applies(work) {
            true => self.baseline.verdict(&repo.git(), work, &pad.target, tip)?,
            false => Verdict::Go,
        };
        match verdict {
            Verdict::Go => self.book(pad, start, booked, report),
            Verdict::Wait => Ok(Started::Yes),
            Verdict::Check => {
                let ask =
                    Ask { task: Task::Baseline, repo: repo.clone(), agent: None, spare: None };
                let row = match pad.broker.reserve(&ask)? {
                    Ok(row) => row,
                    Err(refusal) => return Ok(Started::Refused(refusal)),
                };
                self.baseline.started(row.id, tip.clone());
                let work = Work::Baseline { commit: tip.clone() };
                self.send(pad, row, work, (pad.target.to_string(), 0), report)
            }
        }
    }

    fn book(
        &mut self,
        pad: &Launchpad<'_>,
        start: &Start,
        booked: &mut Vec<Booking>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        let Launchpad { broker, survey, agent, target } = pad;
        let (item, config) = (&survey.backlog.items[start.index], &survey.config);
        let old = survey.record(&item.id);
        if let Some((old, result)) = old.and_then(|old| Some((old, History::of(old).result?)))
            && self.project.repo.git().commit(result.commit.as_str())?.is_none()
        {
            let change = Change::put(
                survey.versions.get(&item.id),
                lifecycle::without_result(old, survey.now),
            );
            return self
                .project
                .leases
                .store()
                .swap(change)
                .map(|_| Started::Replan)
                .map_err(Error::from);
        }
        let attempt = old.map_or(0, |old| old.attempts) + u32::from(start.launches);
        let template = plan::role_of(config, item).1.and_then(|role| role.prompt.as_ref());
        let prompt = match agent::prompt(template, item, &start.role, attempt) {
            Ok(prompt) => prompt,
            Err(cause) => {
                let why = format!("the prompt of the role {} does not fit it: {cause}", start.role);
                let hint = "add that field to the item, or write `{{ item.FIELD | default('') }}` in tenure.toml";
                report(Event::BadPrompt(
                    item.id.clone(),
                    Error::usage(format!("{}: {why}", item.id)).hint(hint),
                ));
                self.postponed.postpone(&item.id, why, 1, self.retry_policy);
                return Ok(Started::Replan);
            }
        };
        let ask = Ask {
            task: Task::Item {
                item: item.id.clone(),
                role: start.role.clone(),
                store: config.lease.store.clone(),
            },
            repo: self.project.repo.clone(),
            agent: start.launches.then(|| agent.identity(&config.agent)),
            spare: start.spare.map(|starts| Spare { since: survey.since, starts }),
        };
        let row = match broker.reserve(&ask)? {
            Ok(row) => row,
            Err(refusal) => return Ok(Started::Refused(refusal)),
        };
        crate::base::fault::point("reserved");
        let holder =
            Holder::attempt(row.dispatcher.host(), &broker.ledger.id()?, &row.id.to_string());
        let record = lifecycle::claim(
            Record::new(item.id.clone(), &start.role, holder, config.lease.ttl),
            old,
        );
        let token = record.token.clone();
        let claim = Change::put(survey.versions.get(&item.id), record);
        let issues = config.backlog.github.as_ref().and_then(|github| github.repo.as_deref());
        let (description, backlog_paths) = (
            crate::backlog::description::Description::of(item, issues),
            survey.backlog_paths.clone(),
        );
        let order = Order {
            token,
            description,
            agent: agent.clone(),
            prompt,
            target: target.clone(),
            backlog_paths,
            backlog_fingerprint: self.project.backlog_fingerprint(),
        };
        booked.push(Booking { row, claim, order, title: item.title.clone(), attempt });
        Ok(Started::Yes)
    }

    /// Every booking ends up sent or revoked, whatever becomes of the others.
    fn claim_and_send(
        &mut self,
        pad: &Launchpad<'_>,
        booked: Vec<Booking>,
        report: &mut dyn FnMut(Event),
    ) -> Vec<Result<Started>> {
        let claims: Vec<Change> = booked.iter().map(|booking| booking.claim.clone()).collect();
        let swaps = self.project.leases.store().swap_each(&claims);
        let conclude =
            |(Booking { row, order, title, attempt, .. }, claimed): (Booking, Result<Swap, _>)| {
                if !matches!(claimed, Ok(Swap::Won(_))) {
                    // If the claim did go through unbeknown to us, this frees it too: its attempt is over.
                    pad.broker.revoke(row.id, Ending::Revoked.because("the claim was not won"))?;
                    return claimed.map(|_| Started::Replan).map_err(Error::from);
                }
                crate::base::fault::point("claimed");
                self.send(pad, row, Work::Attempt(Box::new(order)), (title, attempt), report)
            };
        booked.into_iter().zip(swaps).map(conclude).collect()
    }

    fn send(
        &mut self,
        pad: &Launchpad<'_>,
        row: Worker,
        work: Work,
        (title, attempt): (String, u32),
        report: &mut dyn FnMut(Event),
    ) -> Result<Started> {
        // Ours from here on, whatever comes of the send: an unknown outcome keeps the reservation.
        self.own.insert(row.id);
        if let Err(refusal) = pad.broker.send(&row, &pad.survey.config, work)? {
            return Ok(Started::Refused(refusal));
        }
        report(Event::Started { worker: Box::new(row), title, attempt });
        Ok(Started::Yes)
    }
}
