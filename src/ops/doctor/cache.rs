//! Comparing `cache` and `setup_inputs` with the files that git tracks.

use std::path::Path;

use super::finding::{Passed, doubtful, good};
use crate::base::error::Result;
use crate::base::pattern::Pattern;
use crate::domain::config::WorkConfig;
use crate::git::repo::Repo;

pub fn probe(repo: &Repo, work: &WorkConfig) -> Result<Passed> {
    if work.cache.is_empty() {
        return doubtful(
            "`setup_inputs` has no effect without `cache`, so `setup` runs in every tree",
            "list in `cache` the ignored paths that `setup` makes, such as node_modules",
        );
    }
    let tracked = repo.git().run(&["ls-files", "-z"])?;
    let first_match =
        |pattern: &Pattern| tracked.split_terminator('\0').find(|it| pattern.covers(Path::new(it)));
    if let Some((pattern, file)) = work.cache.iter().find_map(|it| Some((it, first_match(it)?))) {
        return doubtful(
            format!(
                "`{}` in `cache` covers the tracked file {file}, and new files there would be left \
                 out of results",
                pattern.as_str()
            ),
            "list only ignored paths; a pattern that starts with `/` matches only at the top",
        );
    }
    if let Some(pattern) = work.setup_inputs.iter().find(|it| first_match(it).is_none()) {
        return doubtful(
            format!("`{}` in `setup_inputs` matches no tracked file", pattern.as_str()),
            "correct it, or `setup` will not run again when the dependencies change",
        );
    }
    good("`cache` covers no tracked file, and each of `setup_inputs` matches one")
}
