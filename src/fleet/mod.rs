//! Working through backlogs: reading a repository, planning, and starting workers for its items.

pub mod advice;
pub mod dispatcher;
pub mod keeper;
pub mod project;
pub mod remembered;
pub mod run;
pub mod updates;
pub mod watchdog;
