//! Which version of a kernel a record is of, and which version is the newer.
//!
//! A version's age is the moment at which a user handed it to the coordinator, and not that of its tuning. So a
//! schedule's kernels stay as old as the schedule, however often it retunes them. Both are noted in each record,
//! so that they follow it through promotions and rollbacks.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::json;
use tunefleet_shared::wire::StudyStatus;
use tunefleet_shared::wisdom::{Listing, Record, WisdomFile};

use crate::model::ProblemOutline;

const VERSION: &str = "kernel";
const SUBMITTED: &str = "submitted";

/// The record of a study that has a winner. `kernels_ms` is the age of its job's kernels.
pub(crate) fn record_of(study: &StudyStatus, problem: &ProblemOutline, kernels_ms: i64) -> Option<Record> {
    let mut record = Record::of(study)?;
    record.provenance.insert(VERSION.into(), json!(problem.version));
    let submitted = Timestamp::from_millisecond(kernels_ms).unwrap_or_default();
    record.provenance.insert(SUBMITTED.into(), json!(submitted.to_string()));
    Some(record)
}

/// The score of the record that this one would replace, if the two can be compared.
pub(crate) fn previous_score(file: &WisdomFile, record: &Record) -> Option<f64> {
    file.exact((&record.device_name, record.size))
        .filter(|old| old.simulated == record.simulated)?
        .measured_score()
}

/// A record that does not name its version is known to be of another only by its parameters.
pub(crate) fn is_of_another_version(file: &WisdomFile, record: &Listing, problem: &ProblemOutline) -> bool {
    let names_another = record.noted(VERSION).is_some_and(|version| version != problem.version.to_string());
    !file.has_parameters(&problem.parameters) || (record.problem_size == problem.size && names_another)
}

/// Whether a record of `new` would make a file's records of `old` out of date.
pub(crate) fn supersedes(new: &ProblemOutline, old: &ProblemOutline) -> bool {
    let has_other_parameters = BTreeSet::from_iter(&new.parameters) != BTreeSet::from_iter(&old.parameters);
    has_other_parameters || (new.size == old.size && new.version != old.version)
}

/// Whether the file has a newer version of the kernel than this problem, which was handed over at `kernels_ms`.
pub(crate) fn is_superseded(file: &WisdomFile, problem: &ProblemOutline, kernels_ms: i64) -> bool {
    let is_newer = |record: &Listing| {
        let submitted = record.noted(SUBMITTED).or(record.job().and(record.noted("date")));
        submitted
            .and_then(|text| text.parse::<Timestamp>().ok())
            .is_some_and(|moment| moment.as_millisecond() > kernels_ms)
    };
    let mut measured = file.records().filter(|record| !record.is_converted());
    measured.any(|record| is_newer(record) && is_of_another_version(file, record, problem))
}
