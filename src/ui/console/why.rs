//! `tenure why` as a page.

use super::page::{Page, Tone, cut, faint, plain};
use super::words;
use crate::base::text::one_line;
use crate::base::units::show_duration;
use crate::domain::plan::State;
use crate::ops::why::{Attempt, Obstacle, Why};
use crate::ops::workers::Condition;

const OUTPUT_LINES: usize = 8;

pub fn page(why: &Why) -> Page {
    let mut page = Page::default();
    page.line([Tone::Strong.on(&why.id), plain("  "), plain(one_line(&why.title, 200))]);
    let live = why.attempts.iter().rfind(|attempt| attempt.state.is_live());
    let (state, detail) = match (why.state, live) {
        (State::Running, Some(Attempt { worker, row, .. })) => {
            let age = show_duration(row.age);
            match &row.condition {
                Condition::Delivering(it) => {
                    ("running", format!(": worker {worker}, for {age}, {it}"))
                }
                _ => ("running", format!(": worker {worker}, for {age}")),
            }
        }
        (State::Review, _) => ("in review", String::new()),
        (State::Running | State::Done, _) if !why.why.is_empty() => {
            (why.state.into_str(), format!(": {}", why.why))
        }
        (State::Ready, _) if why.obstacles.is_empty() => ("ready", ", and starts next".into()),
        (State::Ready, _) => ("ready", ", but is not running".into()),
        (state, _) => (state.into_str(), String::new()),
    };
    page.line([plain("It is "), words::state_tone(why.state).on(state), plain(detail + ".")]);
    if why.agent_reason.is_some() {
        let agent = words::agent(why.agent.as_deref(), why.agent_reason.as_deref());
        page.line([plain(format_args!("Its next agent is {agent}."))]);
    }
    for Obstacle { message, hint, .. } in &why.obstacles {
        let (first, output) = message.split_once('\n').unwrap_or((message, ""));
        page.line([plain(format_args!("- {}", one_line(first, 600)))]);
        output.lines().take(2 * OUTPUT_LINES).for_each(|line| page.line([faint(cut(line, 300))]));
        hint.iter().for_each(|hint| page.line([faint(format_args!("  hint: {hint}"))]));
    }
    if let Some(summary) = &why.summary {
        page.heading("The agent's last message");
        page.quote(summary);
    }
    add_attempts(why, &mut page);
    page
}

fn add_attempts(why: &Why, page: &mut Page) {
    let Some(last) = why.attempts.last() else { return };
    page.heading(format_args!("Attempts ({} of {} used)", why.attempts_used, why.attempts_allowed));
    let row = |Attempt { row: worker, outcome, .. }: &Attempt| {
        vec![
            plain(worker.id),
            plain(words::clock(worker.since)),
            plain(show_duration(worker.age)),
            plain(words::cost(worker)),
            words::condition(&worker.condition),
            plain(
                outcome.as_ref().map_or("", |it| it.cause_after_ending()).to_owned()
                    + &words::chosen(worker.agent.as_deref(), worker.agent_reason.as_deref()),
            ),
        ]
    };
    let columns = &["worker", "started", "took", "cost", "outcome", ""];
    page.table(columns, why.attempts.iter().map(row));
    page.gap();
    let output: Vec<&str> = last.outcome.iter().flat_map(|o| o.output.lines()).collect();
    for line in &output[output.len().saturating_sub(OUTPUT_LINES)..] {
        page.line([faint("  | "), plain(cut(line, 300))]);
    }
    for note in &last.notes {
        page.line([faint("note: "), plain(one_line(note, 300))]);
    }
    let follow = if last.state.is_live() { "-f " } else { "" };
    page.line([faint("log:  "), plain(format_args!("tenure logs {follow}{}", last.worker))]);
    if let Some(saved) = why.attempts.iter().rev().find_map(|attempt| attempt.saved.as_ref()) {
        page.line([faint("work: "), plain(saved)]);
    }
}
