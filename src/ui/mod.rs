//! The command line, the terminal views and the web page. They parse arguments, call `ops` and print.

pub mod cli;
pub mod console;

mod output;
mod progress;
#[cfg(feature = "web")]
pub mod web;
