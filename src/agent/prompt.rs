//! What an agent reads on standard input.

use crate::backlog::Item;
use crate::base::text::plain_text;
use crate::domain::config::Template;
use crate::domain::feedback::{Feedback, Message};
use crate::domain::outcome::Saved;

const INSTRUCTIONS: &str = "\
Do this work in the current directory, a git worktree of your own. Nobody is there to answer
questions. Commit your changes or leave them uncommitted, as you prefer: they are collected and
checked when you exit. Do not push, and do not edit the backlog.";

/// Fails, with the cause, if the template names a field that the item lacks.
pub fn prompt(
    template: Option<&Template>,
    item: &Item,
    role: &str,
    attempt: u32,
) -> Result<String, String> {
    if let Some(template) = template {
        return Ok(plain_text(&template.render(item, role, attempt)?).into_owned());
    }
    let gap = if item.body.is_empty() { "" } else { "\n\n" };
    let text = format!("# {}: {}{gap}{}\n\n---\n{INSTRUCTIONS}\n", item.id, item.title, item.body);
    Ok(plain_text(&text).into_owned())
}

/// What became of the work that feedback is about.
pub enum EarlierWork {
    /// There is none, or it is on another host.
    Missing,
    /// It has been put back into the agent's tree.
    Restored {
        /// The files that have conflict markers.
        conflicts: Vec<String>,
        /// A line for each commit that has landed since. After a conflict, only those in its files.
        landed: String,
    },
    /// The agent starts afresh, and is shown this diff of it.
    Shown(Saved, String),
}

/// The part of the prompt that follows the item's text. Empty if there is no feedback.
pub fn feedback_text(feedback: &[Feedback], work: &EarlierWork) -> String {
    let messages: String = feedback.iter().map(|it| message_text(&it.message)).collect();
    let text = match work {
        EarlierWork::Missing => messages,
        EarlierWork::Restored { conflicts, landed } => {
            let marked = part(
                "These files have conflict markers. Keep what both sides meant, and remove the markers",
                &conflicts.join("\n"),
            );
            let landed = part("These commits have landed meanwhile", landed);
            format!(
                "{messages}\nIts changes are already in your tree. Go on from there.\n{marked}{landed}"
            )
        }
        EarlierWork::Shown(Saved { base, commit, .. }, diff) => format!(
            "{messages}\nYour tree starts afresh. These were its changes (`git diff {base} {commit}`):\n\n{diff}\n"
        ),
    };
    plain_text(&text).into_owned()
}

/// Empty if the text is.
fn part(heading: &str, text: &str) -> String {
    match text.trim_end() {
        "" => String::new(),
        text => format!("\n{heading}:\n\n{text}\n"),
    }
}

fn message_text(message: &Message) -> String {
    let text = match message {
        Message::Failure(outcome) => {
            let output = part("Its last output", &outcome.output);
            format!("The last attempt did not finish ({outcome}).\n{output}")
        }
        Message::Finding { title, detail, file, line, probe } => {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let place = file.as_ref().map(|file| format!(" in {file}{line}")).unwrap_or_default();
            let detail = part("Details", detail.as_deref().unwrap_or_default());
            let probe = probe.as_deref().unwrap_or_default();
            let probe = part("This script fails while the fault is there", probe);
            format!("A reviewer found a fault in the last attempt{place}: {title}\n{detail}{probe}")
        }
        Message::Comment { by, text } => format!("{by} sent the last attempt back:\n\n{text}\n"),
        Message::Answer { question, by, text } => {
            format!("The last attempt asked:\n\n{question}\n\n{by} answered:\n\n{text}\n")
        }
    };
    format!("\n---\n{text}")
}
