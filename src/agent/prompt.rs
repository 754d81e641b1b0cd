//! What an agent reads on standard input.

use crate::backlog::Item;
use crate::base::text::plain_text;
use crate::domain::config::Template;
use crate::domain::feedback::{Feedback, Message};
use crate::domain::outcome::Saved;

const INSTRUCTIONS: &str = "\
Do this work in the current directory, a git worktree of your own. Commit your changes or leave
them uncommitted, as you prefer: they are collected and checked when you exit. Do not push, and do
not edit the backlog. End with a short summary of what you changed and why, for the person who
reviews it.

Nobody is there while you work. These commands reach a person later:
- `tenure ask 'QUESTION'` if you cannot go on without a decision. Then exit; your work is kept.
- `tenure decline 'REASON'` if the item is already done, wrong or impossible. Then exit. Declining
  is better than weakening, skipping or deleting a test.
- `tenure suggest 'TITLE' --body 'TEXT'` for other work that you notice. Do not do that work.";

/// For `tenure draft`. `items` are the ids and titles of those that are open.
pub fn draft_prompt(goal: &str, items: &str) -> String {
    let text = format!(
        "# Plan this goal\n\n{goal}\n\n---\n\
         Read the repository in the current directory, and break the goal into items. Each should be \
         small enough\nfor one agent and one commit, and should leave the tests passing. Change no \
         file: this tree is thrown away.\n\nPropose each item, in the order of work, with\n\n    \
         tenure suggest 'TITLE' --body 'WHAT TO DO, AND HOW TO TELL THAT IT IS DONE' --after ID\n\n\
         That prints the suggestion's id. Give `--after` once for each suggestion or item that has to \
         come first.\n{}",
        part("These items are in the backlog already", items)
    );
    plain_text(&text).into_owned()
}

/// Fails, with the cause, if the template names a field that the item lacks.
pub fn prompt(
    template: Option<&Template>,
    item: &Item,
    role: &str,
    attempt: u32,
    check: Option<&str>,
) -> Result<String, String> {
    if let Some(template) = template {
        return Ok(plain_text(&template.render(item, role, attempt)?).into_owned());
    }
    let body = item.text();
    let gap = if body.is_empty() { "" } else { "\n\n" };
    let check = part("Your result has to pass this check", check.unwrap_or_default());
    let text = format!("# {}: {}{gap}{body}\n\n---\n{INSTRUCTIONS}\n{check}", item.id, item.title);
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
pub(super) fn part(heading: &str, text: &str) -> String {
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
        Message::Finding(finding) => {
            let detail = part("Details", finding.detail.as_deref().unwrap_or_default());
            let probe = finding.probe.as_deref().unwrap_or_default();
            let probe = part(
                "This script fails while the fault is there, and your result has to pass it",
                probe,
            );
            format!(
                "A reviewer found a fault{}: {}\n{detail}{probe}",
                finding.place(),
                finding.title
            )
        }
        Message::Ci { name, log } => {
            format!(
                "The CI job `{name}` failed on the pull request.\n{}",
                part("From its log", log)
            )
        }
        Message::Comment { by, text } => format!("{by} sent the last attempt back:\n\n{text}\n"),
        Message::Answer { question, by, text } => {
            format!("The last attempt asked:\n\n{question}\n\n{by} answered:\n\n{text}\n")
        }
    };
    format!("\n---\n{text}")
}
