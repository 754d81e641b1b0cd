//! What a dispatcher reports to its caller, and the wording that `run` and the keeper's log share.

use tenure_lease::ItemId;

use crate::base::error::Error;
use crate::base::text::one_line;
use crate::base::units::show_duration;
use crate::domain::flag;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId};

pub enum Event {
    Started {
        worker: Box<Worker>,
        /// The item's title, or the name of the target for a base check.
        title: String,
        attempt: u32,
    },
    /// The dispatcher took over a worker whose own dispatcher died.
    Adopted(Box<Worker>),
    Ended(Box<Worker>),
    /// The dispatcher parked the item, because its worker or its branch was gone.
    Parked(ItemId),
    /// The prompt of the item's role cannot be rendered for this item.
    BadPrompt(ItemId, Error),
    Warning(String),
}

impl Event {
    /// The worker that the event is about, and what happened to it: "T-1 started: Fix the parser".
    pub fn describe(&self) -> Option<(WorkerId, String)> {
        match self {
            Event::Started { worker, title, attempt } => {
                let text = match (&worker.agent, worker.item()) {
                    (_, None) => format!("checking that {title} passes"),
                    (None, Some(item)) => format!("{item} landing its saved result"),
                    (Some(_), Some(item)) if *attempt > 1 => {
                        format!("{item} started again (attempt {attempt})")
                    }
                    (Some(_), Some(item)) => format!("{item} started: {}", one_line(title, 70)),
                };
                let chosen = worker.agent.as_ref().zip(worker.agent_reason.as_ref());
                let chosen =
                    chosen.map(|(agent, why)| format!(", by {agent} ({})", one_line(why, 100)));
                Some((worker.id, text + &chosen.unwrap_or_default()))
            }
            Event::Adopted(worker) => {
                let subject = worker.subject();
                Some((worker.id, format!("{subject} adopted from a dispatcher that is gone")))
            }
            Event::Ended(worker) => {
                let outcome = worker.outcome.as_ref()?;
                let took = show_duration(worker.age(jiff::Timestamp::now()));
                let text = if outcome.ending == Ending::Finished {
                    "passed".into()
                } else if worker.item().is_none() && outcome.ending == Ending::CheckFailed {
                    format!("failed: {}", one_line(&outcome.cause, 300))
                } else {
                    let flags = flag::in_brackets(worker.progress.flags.iter().map(|it| it.kind));
                    one_line(&outcome.to_string(), 300) + &flags
                };
                Some((worker.id, format!("{} {text} ({took})", worker.subject())))
            }
            Event::Parked(_) | Event::BadPrompt(..) | Event::Warning(_) => None,
        }
    }
}

/// Puts the local time and the worker's id before `text`.
pub fn worker_line(worker: WorkerId, text: &str) -> String {
    let time = jiff::ZonedDateTime::now().strftime("%H:%M:%S");
    format!("{time} {:<5} {text}", worker.to_string())
}

/// Keeps a message that holds over many cycles from being shown in each of them.
#[derive(Default)]
pub struct RepeatFilter(String);

impl RepeatFilter {
    /// Whether `text` differs from the previous message in more than its numbers.
    pub fn is_new(&mut self, text: &str) -> bool {
        let words = text.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        std::mem::replace(&mut self.0, words) != self.0
    }
}
