//! What a worker does: running an agent, checking its result and landing it.

pub mod channel;
pub mod clean;
pub mod decision;
pub mod land;
pub mod sandbox;
pub mod suggestions;
pub mod tree;
pub mod verify;
pub mod worker;
