//! The one error type of the binary, and the exit codes that scripts rely on.

use std::fmt;

/// How a command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// 0: done, won or accepted.
    Done,
    /// 1: an error, an unknown outcome, or work that failed.
    Failed,
    /// 2: wrong usage, configuration or backlog.
    Usage,
    /// 75: someone else holds it, or admission refused.
    Busy,
    /// The status of a command that ran on the user's behalf.
    Passed(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::Busy => 75,
            Exit::Passed(code) => code,
        }
    }
}

/// A cause, with its place, and the next step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
    pub hint: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Error { exit: Exit::Failed, message: message.into(), hint: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Error { exit: Exit::Usage, message: message.into(), hint: None }
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Error { exit: Exit::Busy, message: message.into(), hint: None }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

/// Says what could not be done when a foreign error struck: "cannot read x: cause".
pub trait Context<T> {
    fn cannot(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn cannot(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {what}: {cause}")))
    }
}

impl From<tenure_lease::Error> for Error {
    fn from(error: tenure_lease::Error) -> Self {
        let invalid = error.kind() == tenure_lease::ErrorKind::Invalid;
        let exit = if invalid { Exit::Usage } else { Exit::Failed };
        Error { exit, message: error.to_string(), hint: error.hint().map(String::from) }
    }
}
