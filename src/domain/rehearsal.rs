//! What a rehearsal saw: an attempt with no agent, which `doctor` and `init` ask for. These names are
//! stored in the worker's row.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::domain::outcome::Outcome;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Tree,
    Setup,
    /// Recorded only if a hook that the project expects did not run.
    Hooks,
    /// Through the project's hooks, and signed if the user's commits are.
    Commit,
    Check,
    /// Whether the commit and the check work in a used tree, where `setup` is skipped.
    Cache,
    /// Whether the check fails once the sources are removed, as it should.
    Sources,
}

/// The steps that were tried, each with what it did or why it failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rehearsal {
    pub steps: Vec<(Step, Result<String, Outcome>)>,
}

impl Rehearsal {
    pub fn passed(&self, step: Step) -> bool {
        self.steps.iter().any(|(it, result)| *it == step && result.is_ok())
    }

    pub fn failure(&self, step: Step) -> Option<&Outcome> {
        self.steps.iter().find(|(it, _)| *it == step)?.1.as_ref().err()
    }

    /// Of the steps that an attempt needs.
    pub fn first_failure(&self) -> Option<&Outcome> {
        let needed = [Step::Tree, Step::Setup, Step::Commit, Step::Check, Step::Cache];
        needed.into_iter().find_map(|step| self.failure(step))
    }

    /// For a rehearsal in used trees. If the commit or the check failed, `uncached` rehearses in new
    /// ones, and the cache is to blame for a step that passes there.
    pub fn with_verdict_on_cache<E>(
        mut self,
        uncached: impl FnOnce() -> Result<Rehearsal, E>,
    ) -> Result<Rehearsal, E> {
        let failed = [Step::Commit, Step::Check].map(|step| Some((step, self.failure(step)?)));
        if failed == [None, None] {
            if self.passed(Step::Setup) {
                let text = "the steps pass in used trees, where `setup` is skipped";
                self.steps.push((Step::Cache, Ok(text.into())));
            }
            return Ok(self);
        }
        let mut fresh = uncached()?;
        if let Some((_, failure)) = failed.into_iter().flatten().find(|it| fresh.passed(it.0)) {
            let cause = format!("in a used tree, where `setup` is skipped, {}", failure.cause);
            fresh.steps.push((Step::Cache, Err(Outcome { cause, ..failure.clone() })));
        }
        Ok(fresh)
    }
}

const SOURCE_EXTENSIONS: &str = "c cc cjs clj cpp cs cts cxx dart erl ex go h hpp hs java jl js \
    jsx kt lua m mjs ml mts php pl pm py pyx r rb rs scala svelte swift ts tsx vue zig";
/// Words in a path that mark tests and tooling.
const NOT_SOURCE: &str = "test tests spec specs testdata conftest config setup noxfile scripts";

/// Whether a tracked file is code that `check` is meant to test. Tests, tooling and the files that
/// the command names are not, since a check fails without them whichever code it tests.
pub fn is_source(path: &Path, check: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let text = path.to_string_lossy();
    path.extension().is_some_and(|it| is_in(SOURCE_EXTENSIONS, &it.to_string_lossy()))
        && !text.split('/').any(|part| part.starts_with('.'))
        && !text.split(['/', '.', '_', '-']).any(|word| is_in(NOT_SOURCE, word))
        && !check.contains(&*text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_tooling_are_not_sources() {
        let is_source = |path: &str| is_source(Path::new(path), "python3 verify.py");
        for path in ["src/app/__init__.py", "index.js", "src/latest.rs", "cmd/a/main.go"] {
            assert!(is_source(path), "{path}");
        }
        let others = "tests/a.py a_test.go src/__tests__/a.ts a.spec.ts jest.config.js conftest.py \
            .yarn/releases/yarn.cjs verify.py README.md Makefile";
        assert_eq!(others.split(' ').find(|path| is_source(path)), None);
    }
}
