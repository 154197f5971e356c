//! How often work is tried again after a device gives it up or a worker is lost.

/// A device that gives up this many shards in a row gets no more of that study. One or two may be a
/// passing fault, such as a shortage of memory.
pub(crate) const MAX_FAULTS: u32 = 3;
/// After this many lost leases, a shard's configurations run one at a time, to find the one that takes
/// workers down. A single loss is usually a worker that was stopped.
pub(crate) const LOST_BEFORE_ALONE: i64 = 2;
/// After this many, the one configuration that is left is set aside as crashed.
pub(crate) const LOST_BEFORE_SET_ASIDE: i64 = 5;
/// Every finalist has run before, so the finals are given up only after more losses.
pub(crate) const LOST_BEFORE_FINALS_END: i64 = 2 * LOST_BEFORE_SET_ASIDE;
/// A study ends once its machines have failed to build this many configurations and have built none.
pub(crate) const SKIPPED_BEFORE_END: u64 = 256;
