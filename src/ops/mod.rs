//! Everything that a person can ask or do, as typed calls. All of `ui` calls these.
//!
//! - A call prints nothing and reads neither the terminal nor the current directory. It returns a
//!   value, whose `Serialize` form is what `--json` prints. Warnings are fields of that value.
//! - A call that an agent must not make takes a [`Person`], or, like `run`, checks for itself.
//! - A call that only reads (`status`, `overview`, `items`, `plan`, `why`, `events`, `logs`,
//!   `report`) takes no lock that work needs, creates no state and starts no service.
//!   `review` and `show` only note which commit they printed.
//! - An unknown item, worker or pack is `ErrorKind::NotFound`.

pub mod add;
pub mod advice;
pub mod attempts;
mod backlog_ref;
pub mod clean;
pub mod control;
pub mod dispatch;
pub mod doctor;
pub mod events;
pub mod init;
pub mod items;
pub mod lease;
pub mod logs;
mod lookup;
pub mod overview;
pub mod packs;
mod person;
pub mod plan;
pub mod propose;
pub mod pulse;
pub mod report;
pub mod retry;
pub mod review;
pub mod run;
#[cfg(test)]
mod scratch;
pub mod services;
pub mod status;
pub mod unit;
pub mod why;
pub mod workers;

pub use backlog_ref::BacklogRef;
pub use person::Person;
