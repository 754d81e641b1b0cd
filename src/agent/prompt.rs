//! What an agent reads on standard input.

use crate::backlog::Item;
use crate::domain::config::Template;
use crate::domain::lifecycle::Previous;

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
        return template.render(item, role, attempt);
    }
    let gap = if item.body.is_empty() { "" } else { "\n\n" };
    Ok(format!("# {}: {}{gap}{}\n\n---\n{INSTRUCTIONS}\n", item.id, item.title, item.body))
}

/// The paragraph that follows the prompt when an earlier attempt came to nothing.
pub fn tell_of_previous(previous: &Previous, diff: &str, continued: bool) -> String {
    let mut text = format!("\n---\nThe last attempt did not finish ({}).\n", previous.outcome);
    if !previous.outcome.output.is_empty() {
        text += &format!("\nIts last output:\n\n{}\n", previous.outcome.output.trim_end());
    }
    match &previous.saved {
        Some(_) if continued => {
            text += "\nIts changes are already in your tree. Go on from there.\n"
        }
        Some(saved) if !diff.is_empty() => {
            let (base, commit) = (&saved.base, &saved.commit);
            text += &format!(
                "\nYour tree starts afresh. These were its changes (`git diff {base} {commit}`):\n\n{diff}\n"
            );
        }
        Some(_) | None => {}
    }
    text
}
