//! The life of a job: from submission through studies, shards and reports to wisdom.

mod counting;
mod delivery;
mod evidence;
mod exchange;
mod finalists;
mod finals;
mod incumbents;
mod jobs;
mod lease;
mod propose;
mod rechecks;
mod report;
mod retune;
mod sanitizing;
mod schedules;
mod search;
mod searchers;
mod settle;
mod slots;
mod status;
mod study;
pub(crate) mod sweep;

pub(crate) use self::search::SyncedSearch;
