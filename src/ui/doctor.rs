//! The standard input and output of the helper process that `tenure doctor` starts.

use crate::base::error::Result;
use crate::ops::doctor;
use crate::ui::output;

pub fn contend() -> Result<()> {
    doctor::contend(std::io::stdin().lock(), output::json)
}
