//! The standard input and output of the helper process that `tenure doctor` starts.

use crate::base::error::Result;
use crate::base::output;
use crate::ops::doctor;

pub fn contend() -> Result<()> {
    doctor::contend(std::io::stdin().lock(), output::json)
}
