//! Everything that a person can ask or do, as typed calls that print nothing.

pub mod run;
