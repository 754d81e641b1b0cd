//! Rendering for `status`, `why`, `events`, `report`, `review` and `top`.
//!
//! Everything that they print passes through [`page`], which escapes control sequences in untrusted
//! text.

pub mod events;
pub mod markup;
pub mod overview;
pub mod page;
pub mod replies;
pub mod report;
pub mod review;
pub mod status;
mod terminal;
pub mod top;
pub mod why;
pub mod words;
