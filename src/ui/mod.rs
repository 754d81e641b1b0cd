//! The command line and the terminal views. They parse arguments, call `ops` and print.

pub mod cli;
pub mod console;

mod output;
mod progress;
#[cfg(feature = "web")]
pub mod web;
