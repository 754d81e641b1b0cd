//! What must hold for any input to a parser. The targets in `fuzz/` and the tests call the same checks.

#[cfg(test)]
#[path = "../fuzz/explore.rs"]
pub mod explore;

pub use crate::admit::daemon::checks::daemon;
pub use crate::backlog::checks::backlog;
pub use crate::domain::checks::{history, verdict};
pub use crate::domain::config::checks::config;
pub use crate::domain::message::checks::message;
pub use crate::domain::standard::checks::standard;
pub use crate::guard::checks::guard;
pub use crate::presets::checks::stream;
#[cfg(feature = "web")]
pub use crate::ui::web::checks::page;
pub use crate::work::channel::checks::channel;
pub use crate::work::sandbox::checks::proxy;

/// The small parsers of what git, the kernel and a project's own files report.
pub fn reports(input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    crate::ops::doctor::checks::versions(text);
    crate::git::checks::listings(input);
    crate::git::checks::patches(text);
    crate::ops::init::checks::tasks(text);
    crate::store::pack::checks::metadata(text);
    crate::store::saved::checks::listing(text);
    crate::base::sys::checks::processes(input);
    crate::git::trailer::checks::trailers(text);
}

#[cfg(test)]
mod tests {
    use super::explore::explore;

    #[test]
    fn a_backlog_reads_the_same_however_it_is_saved_and_marking_changes_one_item() {
        explore("backlog", super::backlog);
    }

    #[test]
    fn no_command_hides_the_next_from_the_guard() {
        explore("guard", super::guard);
    }

    #[test]
    fn configuration_reaches_a_worker_unchanged_or_is_refused_with_its_line() {
        explore("config", super::config);
    }

    #[test]
    fn an_agents_stream_reads_the_same_in_any_pieces() {
        explore("stream", super::stream);
    }

    #[test]
    fn only_a_whole_message_reaches_the_daemon() {
        explore("daemon", super::daemon);
    }

    #[test]
    fn only_a_whole_request_reaches_a_worker_and_garbage_hides_none() {
        explore("channel", super::channel);
    }

    #[test]
    fn no_name_shifts_a_field_of_what_git_and_the_kernel_report() {
        explore("reports", super::reports);
    }

    #[test]
    fn the_proxy_sends_on_one_request_for_the_host_that_it_judged() {
        explore("proxy", super::proxy);
    }

    #[test]
    fn only_a_whole_verdict_counts_and_it_confirms_nothing_itself() {
        explore("verdict", super::verdict);
    }

    #[test]
    fn an_items_history_survives_a_rewriting() {
        explore("history", super::history);
    }

    #[test]
    fn what_defines_the_check_is_put_back_whatever_the_file_holds() {
        explore("standard", super::standard);
    }

    #[test]
    fn no_commit_message_loses_a_word_or_claims_an_item() {
        explore("message", super::message);
    }

    #[cfg(feature = "web")]
    #[test]
    fn no_value_adds_a_field_to_an_address_of_the_page() {
        explore("page", super::page);
    }
}
