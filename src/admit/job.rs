//! All that a worker needs to finish without its dispatcher. It travels through pipes and is never
//! stored, so it may change with the protocol's version.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tenure_lease::Token;

use crate::agent::Agent;
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::domain::config::{Config, HostConfig};
use crate::domain::message::Subject;
use crate::domain::target::Target;
use crate::domain::worker::WorkerId;
use crate::git::Oid;

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub home: Home,
    pub worker: WorkerId,
    /// Lets exactly one worker process take the reservation, and then marks its process family.
    pub mark: Mark,
    pub conditions: crate::base::sys::Conditions,
    pub host: HostConfig,
    pub config: Config,
    /// Computed by the dispatcher, whose base checks the worker shares.
    pub base_key: crate::domain::base_check::BaseKey,
    pub work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    Attempt(Box<Order>),
    Dispatch { agent: Agent, prompt: Vec<u8> },
    Advice(Advice),
    Baseline { commit: Oid },
    Rehearsal { commit: Oid, subject: Subject },
}

/// A draft or an audit, as the reservation says.
#[derive(Debug, Serialize, Deserialize)]
pub struct Advice {
    pub agent: Agent,
    pub commit: Oid,
    /// For an audit, only what the person asks of it.
    pub prompt: String,
}

/// An attempt at the item that the reservation names.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub token: Token,
    pub description: crate::backlog::description::Description,
    /// Unset if the worker only lands a result, and no agent is configured.
    pub agent: Option<Agent>,
    #[serde(default)]
    pub reviewer: Option<Agent>,
    pub prompt: String,
    pub target: Target,
    /// Those of the item's dependencies that have landed.
    #[serde(default)]
    pub dependencies: Vec<crate::domain::lifecycle::Landed>,
    /// Those of its dependencies that are in review, and that it builds on.
    #[serde(default)]
    pub parents: Vec<crate::domain::lifecycle::Parent>,
    /// A commit whose history is known to have no trailer for the item.
    #[serde(default)]
    pub no_trailer_in: Option<crate::git::Oid>,
    /// The backlog's files and directories, relative to the root.
    pub backlog_paths: Vec<PathBuf>,
    /// As long as this fingerprint matches, the backlog is unchanged and still wants the item.
    pub backlog_fingerprint: Option<crate::backlog::Fingerprint>,
}
