//! The life of a job: from submission through studies, shards and reports to a verdict.

mod finals;
mod jobs;
mod lease;
mod propose;
mod report;
mod slots;
mod study;

pub(crate) use self::propose::SyncedSearch;
