//! Numbers and names that nobody can guess.

use crate::base::error::{Error, Result};

pub fn number() -> Result<u64> {
    getrandom::u64().map_err(|cause| Error::failed(format!("cannot get a random number: {cause}")))
}

/// 128 bits, in hexadecimal.
pub fn name() -> Result<String> {
    Ok(format!("{:016x}{:016x}", number()?, number()?))
}
