//! The bodies of the coordinator's HTTP API.

mod job;
mod shard;

use serde::{Deserialize, Serialize};

pub use self::job::*;
pub use self::shard::*;

/// The start of every route.
pub const API: &str = "/api/v1";

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    JobId,
    StudyId,
    ShardId,
    /// One device for the life of one worker, which picks the number at random.
    SlotId
}

/// The body of every response with an error status.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
}
