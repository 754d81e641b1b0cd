//! Why `git update-ref --stdin` failed, where its message is the only evidence.
//!
//! The message holds ref names and paths, so each form is matched from its start. A ref name has no
//! space, which shows where it ends.

use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct Refusal {
    /// The ref that git could not change, if it named one.
    pub name: Option<String>,
    pub cause: Cause,
    /// Git failed while it applied the transaction, so some refs may have changed.
    pub while_committing: bool,
}

#[derive(Debug, PartialEq)]
pub enum Cause {
    LockFile(PathBuf),
    ReftableLock,
    /// Another writer changed the ref, or another ref of the same reftable.
    Overtaken,
    /// This other ref exists, and one of the two would be the other's directory.
    NameConflict(String),
    Unknown,
}

impl Refusal {
    pub fn parse(stderr: &[u8]) -> Refusal {
        let stderr = format!("\n{}", String::from_utf8_lossy(stderr));
        let message = stderr.split_once("\nfatal: ").map_or("", |(_, message)| message);
        let committing = message.strip_prefix("commit: ");
        let message = committing.or(message.strip_prefix("prepare: ")).unwrap_or(message);
        let starts = ["cannot lock ref '", "cannot update ref '", "cannot update the ref '"];
        let named = starts.iter().find_map(|start| message.strip_prefix(start)?.split_once("': "));
        let reason = named.map_or(message, |(_, reason)| reason);
        let name = named.map(|(name, _)| name).or(name_conflict(reason).map(|(_, name)| name));
        Refusal {
            name: name.map(String::from),
            cause: cause(reason),
            while_committing: committing.is_some(),
        }
    }
}

fn cause(reason: &str) -> Cause {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| reason.starts_with(start));
    let lock =
        reason.strip_prefix("Unable to create '").and_then(|it| it.rsplit_once("': File exists"));
    // The reftable's errors end in a fixed text, and hold no name or path.
    let of_reftable =
        |end: &str| reason.starts_with("reftable: ") && reason.trim_end().ends_with(end);
    if let Some((path, _)) = lock {
        Cause::LockFile(path.into())
    } else if let Some((existing, _)) = name_conflict(reason) {
        Cause::NameConflict(existing.into())
    } else if starts_with(&["cannot lock references"]) || of_reftable("data is locked") {
        Cause::ReftableLock
    } else if starts_with(&[
        "reference already exists",
        "is at ",
        "reference is missing but expected",
    ]) || of_reftable("concurrently modified")
    {
        Cause::Overtaken
    } else {
        Cause::Unknown
    }
}

/// The two names in `'EXISTING' exists; cannot create 'NEW'`.
fn name_conflict(reason: &str) -> Option<(&str, &str)> {
    let (existing, new) = reason.strip_prefix('\'')?.split_once("' exists; cannot create '")?;
    Some((existing, new.lines().next()?.strip_suffix('\'')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_path_changes_what_a_message_means() {
        let path = "/but expected/fatal: commit: /cannot lock references/': File exists/a'b.lock";
        for (reason, cause) in [
            (
                format!("Unable to create '{path}': File exists.\n\nAnother"),
                Cause::LockFile(path.into()),
            ),
            (format!("unable to create directory for {path}"), Cause::Unknown),
            ("reference already exists".into(), Cause::Overtaken),
            ("is at 12 but expected 34".into(), Cause::Overtaken),
            ("'c'd' exists; cannot create 'a'b'".into(), Cause::NameConflict("c'd".into())),
        ] {
            let stderr = format!("warning: x\nfatal: prepare: cannot lock ref 'a'b': {reason}\n");
            let expected = Refusal { name: Some("a'b".into()), cause, while_committing: false };
            assert_eq!(Refusal::parse(stderr.as_bytes()), expected);
        }
    }

    #[test]
    fn a_reftables_errors_are_understood() {
        let parse = |message: &str| Refusal::parse(format!("fatal: {message}\n").as_bytes());
        assert_eq!(parse("prepare: cannot lock references").cause, Cause::ReftableLock);
        let modified = parse("prepare: reftable: transaction prepare: data concurrently modified");
        assert_eq!(modified.cause, Cause::Overtaken);
        assert_eq!(parse("prepare: 'a/b' exists; cannot create 'a'").name.as_deref(), Some("a"));
        assert!(parse("commit: reftable: transaction failure: I/O error").while_committing);
    }
}
