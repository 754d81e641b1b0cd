//! The views.

mod events;
mod why;
