//! Keeping agents from the calls that only a person may make.

use crate::admit::broker::Broker;
use crate::domain::refusal::Refusal;

/// Proof that this process does not run under a worker. The only way to get one is
/// [`Person::check`], so no caller of a function that takes one can skip the check.
#[derive(Debug, Clone, Copy)]
pub struct Person(());

impl Person {
    /// Call this before looking for a home or a repository, so that an agent is always told the
    /// real reason for the refusal.
    pub fn check() -> Result<Person, Refusal> {
        Broker::refuse_nested().map(Person)
    }

    /// For tests, which may themselves run under a worker.
    #[cfg(test)]
    pub const SAMPLE: Person = Person(());
}
