//! Tenure's error type, and the exit codes that scripts rely on.

use std::fmt;
use std::sync::Arc;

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

/// What kind of thing went wrong. Callers decide by this, never by the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The arguments, the configuration or the backlog are wrong.
    Usage,
    /// The item, worker or pack that was named does not exist.
    NotFound,
    /// Someone else holds it, or admission refused. Trying later may work.
    Busy,
    /// Something that Tenure did went wrong, or its outcome is unknown.
    Failed,
    /// A command that ran for the user failed, and Tenure exits with this code of its.
    Command(u8),
}

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: ErrorKind,
    /// What failed, where and why. It includes the text of `source`.
    pub message: String,
    /// What the user can do next.
    pub hint: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), hint: None, source: None }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::Usage, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::NotFound, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Error::new(ErrorKind::Busy, message)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Error { hint: Some(hint.into()), ..self }
    }

    /// Sets the hint unless there is one.
    #[must_use]
    pub fn or_hint(self, hint: impl Into<String>) -> Self {
        if self.hint.is_some() { self } else { self.hint(hint) }
    }

    #[must_use]
    pub fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Error { source: Some(Arc::new(source)), ..self }
    }

    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Error { kind, ..self }
    }

    /// Makes a new message from the old one. The kind, the hint and the source stay.
    #[must_use]
    pub fn reworded(self, message: impl FnOnce(&str) -> String) -> Self {
        Error { message: message(&self.message), ..self }
    }

    pub fn exit(&self) -> Exit {
        match self.kind {
            ErrorKind::Usage | ErrorKind::NotFound => Exit::Usage,
            ErrorKind::Busy => Exit::Busy,
            ErrorKind::Failed => Exit::Failed,
            ErrorKind::Command(code) => Exit::Passed(code),
        }
    }
}

/// Sources cannot be compared, and the message has their text.
impl PartialEq for Error {
    fn eq(&self, other: &Error) -> bool {
        (self.kind, &self.message, &self.hint) == (other.kind, &other.message, &other.hint)
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Turns another library's error into "cannot read x: cause", and keeps it as the source.
pub trait Context<T> {
    fn cannot(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn cannot(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {what}: {cause}")).caused_by(cause))
    }
}

impl From<tenure_lease::Error> for Error {
    fn from(error: tenure_lease::Error) -> Self {
        let invalid = error.kind() == tenure_lease::ErrorKind::Invalid;
        let kind = if invalid { ErrorKind::Usage } else { ErrorKind::Failed };
        let hint = error.hint().map(String::from);
        Error { hint, ..Error::new(kind, error.to_string()) }.caused_by(error)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn rewording_keeps_the_kind_the_hint_and_the_source() {
        let full: Result<(), _> = Err(io::Error::from(io::ErrorKind::StorageFull));
        let error = full.cannot("save").unwrap_err().with_kind(ErrorKind::Busy).hint("wait");
        let error = error.reworded(|message| format!("A-1: {message}"));
        assert!(error.message.starts_with("A-1: cannot save: "));
        assert_eq!((error.exit(), error.hint.as_deref()), (Exit::Busy, Some("wait")));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
    }
}
