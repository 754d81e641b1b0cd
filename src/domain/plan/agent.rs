//! Decides which agent an item gets.

use std::collections::HashMap;

use tenure_lease::Record;

use super::{Facts, Lease, role_of};
use crate::backlog::{Item, Status};
use crate::base::error::Error;
use crate::base::usage::{Cap, Usage};
use crate::domain::admission::Room;
use crate::domain::config::DEFAULT_AGENT;
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::refusal::Refusal;

#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    /// In `tenure.toml`.
    pub name: String,
    /// As the views name it.
    pub shown: String,
    /// Unset if it is simply the default.
    pub reason: Option<String>,
    /// What is left of the item's cap.
    pub cap: Cap,
}

/// The room for agents, less what a plan has given out.
pub struct Chooser<'a> {
    facts: &'a Facts<'a>,
    room: &'a Room,
    /// By the agent's key.
    started: HashMap<&'a str, usize>,
    held: Usage,
}

impl<'a> Chooser<'a> {
    pub fn new(facts: &'a Facts<'a>, room: &'a Room) -> Chooser<'a> {
        Chooser { facts, room, started: HashMap::new(), held: Usage::default() }
    }

    pub fn choose(&self, item: &Item) -> Result<Choice, Refusal> {
        if self.room.funds.after(self.held).is_empty() {
            return Err(Refusal::held_by_others());
        }
        let (config, record) = (self.facts.config, self.facts.settled(item));
        let (first, mut reason) = self.first_choice(item, record);
        let mut refusal: Option<&Refusal> = None;
        for name in config.with_fallbacks(first) {
            let agent = self.room.agents.get(name);
            let started = agent.and_then(|it| self.started.get(it.identity.key.as_str()));
            let cooldown = agent.and_then(|it| it.cooldown.as_ref());
            let Some(limit) = cooldown.filter(|it| it.left <= started.copied().unwrap_or(0)) else {
                let (name, shown) = (name.to_owned(), self.shown(name).to_owned());
                return Ok(Choice {
                    name,
                    shown,
                    reason,
                    cap: RetryPolicy::of(&config.work).cap_left(record),
                });
            };
            if refusal.is_none() {
                reason = Some(limit.then.message.clone());
            }
            refusal = refusal.into_iter().chain([&limit.then]).min_by_key(|it| it.retry_at);
            if agent.is_some_and(|it| it.is_back) {
                break;
            }
        }
        Err(refusal.cloned().unwrap_or_else(Refusal::held_by_others))
    }

    pub fn take(&mut self, choice: &Choice) {
        let Some(agent) = self.room.agents.get(&choice.name) else { return };
        *self.started.entry(&agent.identity.key).or_default() += 1;
        self.held = self.held + agent.identity.holds(choice.cap, self.room.typical_run);
    }

    /// Each failed attempt moves the item one step along `escalate`.
    fn first_choice<'b>(&self, item: &'b Item, record: Option<&Record>) -> (&'b str, Option<String>)
    where
        'a: 'b,
    {
        let (config, (role_name, role)) = (self.facts.config, role_of(self.facts.config, item));
        let own = item.agent().filter(|name| config.agent_named(name).is_ok());
        let (mut name, mut reason) = match (own, role.and_then(|role| role.agent.as_deref())) {
            (Some(own), _) => (own, Some("the item names it".into())),
            (None, Some(name)) => (name, Some(format!("the role {role_name} names it"))),
            (None, None) => (DEFAULT_AGENT, None),
        };
        for _ in 0..record.map_or(0, |it| it.attempts).min(config.agents.len() as u32) {
            let Some(next) = config.agent_named(name).ok().and_then(|it| it.escalate.as_ref())
            else {
                break;
            };
            reason = Some("escalated after a failed attempt".into());
            name = next;
        }
        (name, reason)
    }

    fn shown<'b>(&'b self, name: &'b str) -> &'b str {
        self.room.agents.get(name).map_or(name, |agent| &agent.identity.name)
    }
}

impl Facts<'_> {
    pub(super) fn settled(&self, item: &Item) -> Option<&Record> {
        if let Lease::Settled(record) = self.leases.get(&item.id)? { Some(record) } else { None }
    }

    /// Set if the item names an agent that is not configured. Where none has a name, its field may
    /// mean something else, and is ignored.
    pub fn unknown_agent(&self, item: &Item) -> Option<Error> {
        let name = (item.status == Status::Open && !self.config.agents.is_empty())
            .then(|| item.agent())??;
        let error = self.config.agent_named(name).err()?;
        Some(error.reworded(|cause| format!("{}: {cause}", item.place())))
    }
}
