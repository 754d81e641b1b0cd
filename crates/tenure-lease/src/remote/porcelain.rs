//! What `git push --porcelain` says of each ref.

use std::collections::HashMap;

/// The flag and the summary, by the name of the ref on the remote.
pub struct Porcelain<'a>(HashMap<&'a str, (&'a str, &'a str)>);

/// The result for a group of refs that were pushed together.
#[derive(Debug, PartialEq)]
pub enum PushResult<'a> {
    Applied,
    /// Git saw a ref that was not as expected, and sent nothing for it.
    Stale,
    /// The server rejected this ref.
    Rejected {
        name: &'a str,
        reason: &'a str,
    },
    /// The output does not show what happened.
    Unclear,
}

impl<'a> Porcelain<'a> {
    /// Lines of `FLAG <tab> FROM:TO <tab> SUMMARY`, among others.
    pub fn parse(text: &'a str) -> Porcelain<'a> {
        let parse = |line: &'a str| {
            let (flag, rest) = line.split_once('\t')?;
            let (refspec, summary) = rest.split_once('\t')?;
            Some((refspec.split_once(':')?.1, (flag, summary)))
        };
        Porcelain(text.lines().flat_map(parse).collect())
    }

    pub fn result_of(&self, names: impl Iterator<Item = &'a str>) -> PushResult<'a> {
        let lines: Vec<_> =
            names.map(|name| (name, self.0.get(name).copied().unwrap_or_default())).collect();
        if lines.iter().all(|(_, (flag, _))| matches!(*flag, " " | "+" | "-" | "*" | "=")) {
            return PushResult::Applied;
        } else if lines
            .iter()
            .any(|(_, (_, summary))| summary.starts_with("[rejected] (stale info)"))
        {
            return PushResult::Stale;
        }
        let rejections = lines.iter().flat_map(|(name, (_, summary))| {
            Some((*name, summary.strip_prefix("[remote rejected] ")?))
        });
        // In an atomic push, one ref has the real reason and the others only name the atomic
        // failure.
        let cause = rejections.min_by_key(|(_, reason)| reason.starts_with("(atomic "));
        cause.map_or(PushResult::Unclear, |(name, reason)| PushResult::Rejected { name, reason })
    }
}

/// Whether a server's reason says that another writer was in the way. Only its start counts, because
/// the rest can hold a ref's name or a path such as `Cargo.lock`.
pub fn means_contention(reason: &str) -> bool {
    const STARTS: [&str; 10] = [
        "(cannot lock ",
        "(failed to lock",
        "(unable to lock",
        "(lock ",
        "(failed to update",
        "(failed to delete",
        "(transaction failed",
        "(atomic transaction failed",
        "(reference already exists",
        "(incorrect old value",
    ];
    STARTS.iter().any(|start| reason.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_a_servers_reason_decides_nothing() {
        assert!(means_contention("(cannot lock ref 'refs/lease/a': reference already exists)"));
        assert!(!means_contention("(refusing to update `Cargo.lock`)"));
        let pushed = "!\t1:a\t[remote rejected] (atomic push failure)\n\
                      !\t1:atomic\t[remote rejected] (atomic.rs is too large)\n";
        let report = Porcelain::parse(pushed).result_of(["a", "atomic"].into_iter());
        assert!(matches!(report, PushResult::Rejected { name: "atomic", .. }), "{report:?}");
    }
}
