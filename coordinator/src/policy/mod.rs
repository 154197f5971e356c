//! Decisions, as pure functions.

pub(crate) mod failures;
pub(crate) mod finals;
pub(crate) mod shard_size;
