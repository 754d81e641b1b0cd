//! The error type, for outcomes that are unknown. Losing a race is never an error.

use std::fmt;

/// Why a lease could not be read or changed. It never means won, lost or free, and only
/// [`ErrorKind::StaleLogbook`] tells that a change was made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    detail: Option<Detail>,
}

/// Why a store refused, where the caller has another way to try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    NoAtomicPush,
    #[cfg(feature = "etcd")]
    AnswerTooLarge,
    #[cfg(feature = "etcd")]
    RevisionCompacted,
}

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller gave an invalid id, token, store or repository.
    Invalid,
    /// A ref, a record or the logbook is damaged, or is in a newer format.
    Unreadable,
    /// The store could not be reached or written.
    Store,
    /// The leases were changed as asked, but the logbook could not be brought up to date.
    StaleLogbook,
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::Invalid, message: message.into(), hint: None, detail: None }
    }

    pub(crate) fn unreadable(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::Unreadable, message: message.into(), hint: None, detail: None }
    }

    pub(crate) fn store(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::Store, message: message.into(), hint: None, detail: None }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Error {
        Error { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn with_detail(self, detail: Detail) -> Error {
        Error { detail: Some(detail), ..self }
    }

    pub(crate) fn is(&self, detail: Detail) -> bool {
        self.detail == Some(detail)
    }

    pub(crate) fn after_changing(self, item: &crate::ItemId) -> Error {
        let message = format!("the lease on {item} was changed, but {self}");
        Error { message, ..self.stale() }
    }

    pub(crate) fn stale(self) -> Error {
        Error { kind: ErrorKind::StaleLogbook, ..self }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the remote cannot move several refs in one push, as a fence has to. Nothing was
    /// changed.
    pub fn needs_atomic_push(&self) -> bool {
        self.is(Detail::NoAtomicPush)
    }

    /// The next step for a person, where one is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
