//! Numbers and names that nobody can guess.

use crate::base::error::{Context, Result};

pub fn number() -> Result<u64> {
    getrandom::u64().cannot("get a random number")
}

/// 128 bits, in hexadecimal.
pub fn name() -> Result<String> {
    Ok(format!("{:016x}{:016x}", number()?, number()?))
}
