//! Git's own upkeep, which Tenure's other calls of git switch off.

use super::{Call, Git};
use crate::base::error::Result;

impl Git {
    /// Does what git does after a `git commit`: nothing, until there are enough loose objects or packs
    /// by the user's settings. Unlike then, it stays in the foreground.
    ///
    /// With `is_busy`, others are writing objects, so nothing runs if git has been told to prune sooner
    /// than it usually does.
    pub fn maintain(&self, is_busy: bool) -> Result<()> {
        let call = |args: &[&str]| Call { upkeep: true, hooks: true, ..self.call(args) }.run();
        // Git's own commands look at this setting before they call `git maintenance`.
        if call(&["config", "--type=bool", "--default=true", "maintenance.auto"])? == "false"
            || (is_busy && !call(&["config", "--default=", "gc.pruneExpire"])?.is_empty())
        {
            return Ok(());
        }
        let foreground = ["-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"];
        call(&[&foreground[..], &["maintenance", "run", "--auto", "--quiet"]].concat()).map(drop)
    }
}
