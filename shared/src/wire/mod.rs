//! The bodies of the coordinator's HTTP API.

mod channel;
mod finding;
mod fleet;
mod job;
mod pool;
mod release;
mod schedule;
mod searcher;
mod shard;
mod study;
mod trend;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::channel::check_label;
pub use self::channel::*;
pub use self::finding::*;
pub use self::fleet::*;
pub use self::job::*;
pub use self::pool::*;
pub use self::release::*;
pub use self::schedule::*;
pub use self::searcher::*;
pub use self::shard::*;
pub use self::study::*;
pub use self::trend::*;

/// The start of every route.
pub const API: &str = "/api/v1";

/// The header in which a client names the [`PROTOCOL`] that it speaks.
pub const PROTOCOL_HEADER: &str = "tunefleet-protocol";
/// Rises when a worker of the last release could no longer work correctly.
pub const PROTOCOL: u32 = 1;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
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
    TokenId,
    /// One device for the life of one worker, which picks the number at random.
    SlotId
}

/// The body of every response with an error status.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: String,
}
