//! The life of a job: from submission through studies, shards and reports to wisdom.

mod doubts;
mod finals;
mod jobs;
mod lease;
mod propose;
mod publish;
mod report;
mod settle;
mod slots;
mod status;
mod study;
mod sweep;

pub(crate) use self::propose::SyncedSearch;
