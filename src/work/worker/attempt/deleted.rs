//! An attempt whose tree was deleted. That is no fault of its agent's.
//!
//! What the agent had not staged is lost, so the rest may be half of the work. It is saved, and the
//! next agent goes on from it. An agent that always deletes its tree meets the limit on paid runs.

use super::Attempt;
use crate::domain::outcome::{Ending, Outcome};

impl Attempt<'_> {
    /// For a failure of the agent, or of collecting its work.
    pub(super) fn unless_tree_was_deleted(&mut self, failure: Outcome) -> Outcome {
        use Ending::{AgentFailed, CommitFailed, Error, NoChange, TimedOut};
        if !matches!(failure.ending, AgentFailed | TimedOut | NoChange | CommitFailed | Error) {
            return failure;
        }
        match self.tree.is_deleted() {
            Ok(true) => {
                let cause = format!("its tree was deleted ({})", failure.cause);
                Outcome { ending: Ending::Interrupted, cause, ..failure }
            }
            Ok(false) => failure,
            Err(error) => {
                self.supervisor.log.note(error);
                failure
            }
        }
    }
}
