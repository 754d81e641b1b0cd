//! The views: `status`, `why`, `events`, `report` and `top`.
//!
//! A view reads through [`crate::store::ledger::Ledger::look`] and [`crate::fleet::project::SurveyMode::View`]. It
//! takes no lock that work needs, creates no state and starts no service. What it prints passes
//! through [`page`], which is where strangers' text is made harmless.

pub mod events;
mod markup;
mod outlook;
pub mod page;
pub mod report;
pub mod status;
pub mod top;
pub mod why;
pub mod words;

pub use outlook::obstacle;
