//! The keys by which a person decides, in `review` and in `top`.

use ratatui::crossterm::event::KeyCode;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::ops::review::{self, Decided, Selection, Subject};
use crate::ops::{BacklogRef, Person};

pub const HELP: &str = "a accept  e revise  x reject  w answer";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Choice {
    Accept,
    Revise,
    Reject,
    Answer,
}

/// A decision, while its text is being typed and after that.
#[derive(Debug, Clone)]
pub struct Decision {
    pub choice: Choice,
    pub subject: Subject,
    text: String,
}

pub enum Typed {
    More(Decision),
    Done(Decision),
    Cancelled,
}

impl Decision {
    /// `None` if the key is none of [`HELP`].
    pub fn begin(key: KeyCode, subject: Subject) -> Option<Decision> {
        let choice = match key.as_char()? {
            'a' => Choice::Accept,
            'e' => Choice::Revise,
            'x' => Choice::Reject,
            'w' => Choice::Answer,
            _ => return None,
        };
        Some(Decision { choice, subject, text: String::new() })
    }

    pub fn press(mut self, key: KeyCode) -> Typed {
        match (key, self.choice) {
            (KeyCode::Enter, _) | (KeyCode::Char('y'), Choice::Accept) => return Typed::Done(self),
            (KeyCode::Esc, _) | (_, Choice::Accept) => return Typed::Cancelled,
            (KeyCode::Backspace, _) => drop(self.text.pop()),
            (key, _) => self.text.extend(key.as_char()),
        }
        Typed::More(self)
    }

    /// A terminal pastes the end of a line as a carriage return.
    pub fn paste(&mut self, text: &str) {
        self.text += &text.replace("\r\n", "\n").replace('\r', "\n");
    }

    /// It shows the end of a text that is longer than `width`.
    pub fn prompt(&self, width: usize) -> String {
        let lead = format!("{} {}", self.choice, self.subject.id);
        let hidden = (lead.len() + 32 + self.text.chars().count()).saturating_sub(width);
        match self.choice {
            Choice::Accept => format!("{lead}? y/n"),
            _ => format!(
                "{lead} (Enter sends, Esc cancels): {}_",
                String::from_iter(self.text.chars().skip(hidden))
            ),
        }
    }

    /// Accepting returns only once the result has landed.
    pub fn perform(&self, home: &Home, backlog: &BacklogRef) -> Result<Vec<Decided>> {
        let (person, Decision { subject, text, .. }) = (Person::check()?, self);
        Ok(match self.choice {
            Choice::Accept => review::accept(
                person,
                home,
                backlog,
                &Selection::These(vec![subject.clone()]),
                &mut |_| {},
            )?,
            Choice::Revise => vec![review::revise(person, home, backlog, subject, text)?],
            Choice::Reject => vec![review::reject(person, home, backlog, subject, text)?],
            Choice::Answer => vec![review::answer(person, home, backlog, &subject.id, text)?],
        })
    }
}
