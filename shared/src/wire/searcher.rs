//! What a searcher outside the coordinator sends and gets.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Value;
use crate::space::Config;

/// How many proposed configurations of a study may wait for a device.
pub const MAX_WAITING_PROPOSALS: usize = 1024;

/// One of a study's tunable parameters.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StudyParameter {
    pub name: String,
    #[schema(value_type = Vec<Object>)]
    pub values: Vec<Value>,
}

/// Configurations to measure. With none, it only shows that the searcher is alive.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub configs: Vec<Config>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Proposed {
    /// For each configuration, why it is not valid, if it is not. One that was proposed before is not measured again.
    pub refusals: Vec<Option<String>>,
    /// Nothing waits or runs, so a configuration that still has no trial will get none.
    pub is_idle: bool,
    /// The screening takes no more configurations.
    pub is_over: bool,
}
