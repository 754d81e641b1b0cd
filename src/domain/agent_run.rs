//! One run of an agent's program. A worker may make several, and the ledger has a row for each.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::purpose::Purpose;
use super::worker::{Worker, WorkerId};
use crate::base::usage::Usage;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentRun {
    pub worker: WorkerId,
    /// Counts the worker's runs, from 1.
    pub number: u32,
    pub purpose: Purpose,
    pub agent: String,
    /// The CLI's own id for the conversation, if it reports one.
    pub session: Option<String>,
    /// Of this run alone. Unset if the agent reported none.
    pub usage: Option<Usage>,
    /// Set if it resumed a session: what that had used before. The CLI reports the sum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_before: Option<Usage>,
    /// Unset while it runs, and if its worker was killed.
    pub exit_code: Option<u8>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

/// A CLI's conversation, which another run can go on with.
#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    pub id: String,
    pub usage: Usage,
}

impl AgentRun {
    pub fn into_session(self) -> Option<Session> {
        let usage = self.usage_before.unwrap_or_default() + self.usage.unwrap_or_default();
        Some(Session { id: self.session?, usage })
    }

    /// A release 1 worker ran at most one agent, and kept what it knew of that in its own row.
    pub fn of_release_1(row: &Worker) -> Option<AgentRun> {
        Some(AgentRun {
            worker: row.id,
            number: 1,
            purpose: Purpose::Author,
            agent: row.agent.clone().filter(|_| row.progress.launched)?,
            session: None,
            usage: row.usage,
            usage_before: None,
            exit_code: row.exit_code,
            started_at: row.reserved_at,
            ended_at: row.ended_at,
        })
    }
}
