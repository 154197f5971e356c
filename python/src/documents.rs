//! The JSON that the Python package makes its results from.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{Search, StudyStatus};
use tunefleet_tuner::results::json::{outcome, profile, study_trial};

pub(crate) fn study(study: &StudyStatus) -> Json {
    let trial = |trial: &Trial| study_trial(study, trial);
    json!({
        "id": study.id,
        "job": study.job,
        "entry": study.entry,
        "key": study.key,
        "size": study.problem_size,
        "device": study.device.name,
        "simulated": study.device.is_simulated(),
        "configurations": study.space.configurations as f64,
        "winner": study.finals().map(|finals| trial(&finals.winner)),
        "finalists": Vec::from_iter(study.finals().iter().flat_map(|finals| &finals.others).map(trial)),
        "default": study.tally.default.as_ref().map(outcome),
        "profile": profile(study),
        "why_counters_are_missing": study.tally.why_counters_are_missing,
        "error": study.error(),
    })
}

/// The same with how far it is.
pub(crate) fn running_study(status: &StudyStatus, search: &Search) -> Json {
    let mut document = study(status);
    document["trials"] = json!(status.tally.trials());
    document["fraction_done"] = json!(status.fraction_done(search));
    document
}
