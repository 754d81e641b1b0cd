//! How an item is named in a commit and described in a pull request.

use serde::{Deserialize, Serialize};

use crate::backlog::Item;
use crate::base::text::{fenced, one_line, plain_text};

/// GitHub takes 65,536 characters, and the agent's summary and the evidence need some.
const LONGEST_BODY: usize = 40_000;

/// What a pull request and a commit say.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    /// As the item has it, control characters included, because its lease remembers it.
    pub title: String,
    pub body: String,
    /// The title and the text of the item, for a reviewer.
    #[serde(default)]
    pub text: String,
    pub subject: Subject,
    /// The id and the title under which release 1 may have finished the item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Subject>,
}

impl Description {
    /// The title for a commit or a pull request. GitHub takes 256 characters.
    pub fn plain_title(&self) -> String {
        one_line(&plain_text(&self.title), 200)
    }

    /// The item's text is fenced, so that it can neither mention people nor close other issues.
    pub fn of(item: &Item, issues: Option<&str>) -> Description {
        let title = title_of(item);
        let titled = |text: &str| {
            let text = plain_text(text);
            format!("{}\n\n{}", plain_text(&title), &text[..text.floor_char_boundary(LONGEST_BODY)])
        };
        // Its other fields are not published, since an export may hold names and addresses.
        let (shown, text) = (fenced(&titled(&item.body)), titled(&item.text()));
        let mut body = format!("Tenure's result for this item:\n\n{shown}");
        if let Some(number) = item.issue_number() {
            body += &format!("\nCloses {}#{number}\n", issues.unwrap_or_default());
        }
        let subject = Subject {
            id: plain_text(item.id.as_str()).into_owned(),
            title: plain_text(&one_line(&safe_title(item), 200)).into_owned(),
            configured: None,
        };
        let former = item.former().map(|it| Description::of(&it, None).subject);
        Description { title, body, text, subject, former }
    }
}

/// What a subject is made from, where the agent's own does not serve.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subject {
    /// The item's id.
    pub id: String,
    /// The item's title, on one line.
    pub title: String,
    /// What `commit_subject` gives for this item. It replaces every other subject.
    pub configured: Option<String>,
}

/// `A-1: Add a note`.
pub fn titled(id: &str, title: &str) -> String {
    one_line(&format!("{id}: {title}"), 200)
}

/// The title of the pull request.
pub fn title_of(item: &Item) -> String {
    titled(item.id.as_str(), &safe_title(item))
}

/// Anyone can write a GitHub issue's title, so references in it are put in brackets: otherwise
/// "fixes #9" would close issue 9.
fn safe_title(item: &Item) -> String {
    let refers = |word: &str| {
        word.contains('#') || word.contains("/issues/") || word.to_lowercase().starts_with("gh-")
    };
    let bracketed = |word: &str| if refers(word) { format!("({word})") } else { word.to_owned() };
    match item.issue_number() {
        Some(_) => Vec::from_iter(item.title.split_whitespace().map(bracketed)).join(" "),
        None => item.title.clone(),
    }
}
