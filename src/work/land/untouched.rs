//! A quick way for a view to see that a result is not merged, however far its target has moved.
//!
//! It misses only a result that was squashed without its trailer and then undone. A dispatcher searches
//! the whole history, and finds that too.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::git::trailer::{Trailer, Trailers};
use crate::git::{Git, Oid};

/// What has been read of the target that was last asked about.
#[derive(Default)]
pub struct Untouched(Option<Since>);

struct Since {
    target: Oid,
    /// The first base that was asked about.
    first: Oid,
    /// Those of all commits since any of the bases.
    trailers: Trailers,
    /// By base.
    changed: HashMap<Oid, HashSet<PathBuf>>,
}

impl Untouched {
    /// Whether the target has neither the result's trailer nor a change to any of its files.
    pub fn is(
        &mut self,
        git: &Git,
        result: &Published,
        trailer: &Trailer,
        target: &Oid,
    ) -> Result<bool> {
        let base = &result.base;
        let paths = |to| {
            Result::<HashSet<_>>::Ok(
                git.differences(base, to)?.into_iter().map(|it| it.path).collect(),
            )
        };
        let mut since = match self.0.take().filter(|it| it.target == *target) {
            Some(since) => since,
            None => Since {
                target: target.clone(),
                first: base.clone(),
                trailers: Trailers::between(git, base, target)?,
                changed: HashMap::new(),
            },
        };
        if !since.changed.contains_key(base) {
            if *base != since.first {
                since.trailers.add(Trailers::between(git, base, &since.first)?);
            }
            since.changed.insert(base.clone(), paths(target)?);
        }
        let own = paths(&result.commit)?;
        let is_untouched = since.trailers.newest(trailer).is_none()
            && !own.is_empty()
            && since.changed[base].is_disjoint(&own);
        self.0 = Some(since);
        Ok(is_untouched)
    }
}
