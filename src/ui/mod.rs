//! The command line and the terminal views. They parse arguments, call `ops` and print.

pub mod cli;
pub mod console;
pub mod doctor;
mod output;
mod progress;
