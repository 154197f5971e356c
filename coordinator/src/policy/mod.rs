//! Decisions, as pure functions. Nothing here reads or writes the database.

pub(crate) mod demand;
pub(crate) mod enrolment;
pub(crate) mod finals;
pub(crate) mod publishing;
pub(crate) mod retries;
pub(crate) mod shard_size;
pub(crate) mod sources;
pub(crate) mod staleness;
pub(crate) mod stopping;
pub(crate) mod turns;
pub(crate) mod versions;
