//! The table of winners against defaults, and all that a user should know about them.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value as Json, json};
use tunefleet_shared::FileError;
use tunefleet_shared::trial::{Outcome, Trial};
use tunefleet_shared::wire::{Finals, StudyId, StudyStatus, Verdict};
use tunefleet_shared::wisdom::Merge;

use super::{Output, outcome_json, say, table, title, trial_json, warn};

/// What became of a winner, and in which file.
pub(crate) type Delivery = Result<(PathBuf, Merge), FileError>;

pub(crate) fn print(output: Output, studies: &[StudyStatus], deliveries: &HashMap<StudyId, Delivery>) {
    let documents: Vec<_> = studies.iter().map(|study| document(study, deliveries.get(&study.id))).collect();
    let header =
        ["key", "size", "device", "trials", "default", "winner", "speed-up", "output", "configuration"];
    output.print(&documents, || table(header, studies.iter().map(row)));
    let mut files = Vec::new();
    for study in studies {
        remarks(study);
        match deliveries.get(&study.id) {
            None => {}
            Some(Err(error)) => say(format_args!("error: {error}")),
            Some(Ok((path, Merge::KeptMeasured))) => {
                warn(format_args!(
                    "{}: not written, since {} has a measured record",
                    title(study),
                    path.display()
                ));
            }
            Some(Ok((path, Merge::Written(remarks)))) => {
                remarks.iter().for_each(|remark| warn(format_args!("{}: {remark}", path.display())));
                files.push(path);
            }
        }
    }
    files.sort();
    files.dedup();
    files.iter().for_each(|path| say(format_args!("wrote {}", path.display())));
}

fn finals(study: &StudyStatus) -> Option<&Finals> {
    match &study.verdict {
        Some(Verdict::Winner(finals)) => Some(finals),
        _ => None,
    }
}

fn speedup(study: &StudyStatus) -> Option<f64> {
    Some(study.tally.default.as_ref()?.time()?.0 / finals(study)?.winner.outcome.time()?.0)
}

fn row(study: &StudyStatus) -> [String; 9] {
    let winner = finals(study).map(|finals| &finals.winner);
    let show = |outcome: &Outcome| {
        outcome.time().map_or_else(|| outcome.status().to_uppercase(), |time| time.to_string())
    };
    let checked = winner.and_then(|winner| winner.outcome.timing()).map(|timing| match timing.verified {
        _ if study.device.is_simulated() => "simulated",
        true => "verified",
        false => "UNVERIFIED",
    });
    let absent = if study.verdict.is_some() { "NONE" } else { "unfinished" };
    [
        study.key.clone(),
        study.problem_size.to_string(),
        study.device.name.clone(),
        format!("{} of {}", study.tally.trials(), study.space),
        study.tally.default.as_ref().map_or("-".into(), show),
        winner.map_or(absent.into(), |winner| show(&winner.outcome)),
        speedup(study).map_or("-".into(), |factor| format!("{factor:.2}x")),
        checked.unwrap_or("-").into(),
        winner.map(|winner| winner.config.describe(&study.parameters)).unwrap_or_default(),
    ]
}

fn remarks(study: &StudyStatus) {
    let (name, tally) = (title(study), &study.tally);
    if !tally.failed.is_empty() {
        let counts: Vec<_> = tally.failed.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        say(format_args!("{name}: {} ok, {}", tally.ok, counts.join(", ")));
    }
    if tally.reused > 0 {
        say(format_args!(
            "{name}: {} trials were stored already (--remeasure measures them again)",
            tally.reused
        ));
    }
    if let Some(Verdict::NoWinner(reason)) = &study.verdict {
        say(format_args!("error: {name}: {reason}"));
    }
    let Some(finals) = finals(study) else { return };
    if let Some(Outcome::Failed(failure)) = &tally.default {
        say(format_args!("WARNING: {name}: THE DEFAULT CONFIGURATION FAILS: {failure}"));
    }
    for Trial { config, outcome } in &finals.others {
        if let Outcome::Failed(failure) = outcome {
            warn(format_args!(
                "{name}: {} failed in the finals: {failure}",
                config.describe(&study.parameters)
            ));
        }
    }
    if !study.device.is_simulated() && finals.winner.outcome.timing().is_some_and(|timing| !timing.verified) {
        warn(format_args!(
            "{name}: unverified: no reference was compared, or the untouched input passes as one"
        ));
    }
}

fn document(study: &StudyStatus, delivery: Option<&Delivery>) -> Json {
    let mut statuses = json!(study.tally.failed);
    statuses["ok"] = json!(study.tally.ok);
    let error = match (&study.verdict, delivery) {
        (Some(Verdict::NoWinner(reason)), _) => Some(reason.clone()),
        (_, Some(Err(error))) => Some(error.to_string()),
        _ => None,
    };
    let wisdom = delivery
        .and_then(|delivery| delivery.as_ref().ok())
        .filter(|(_, merge)| *merge != Merge::KeptMeasured);
    let trial = |trial| trial_json(&study.parameters, trial);
    json!({
        "key": study.key,
        "problem_size": study.problem_size,
        "device": study.device.name,
        "simulated": study.device.is_simulated(),
        "phase": study.phase,
        "configurations": u64::try_from(study.space.configurations).map_or(json!(study.space.configurations as f64), Json::from),
        "trials": study.tally.trials(),
        "reused": study.tally.reused,
        "statuses": statuses,
        "default": study.tally.default.as_ref().map(outcome_json),
        "winner": finals(study).map(|finals| trial(&finals.winner)),
        "finalists": finals(study).iter().flat_map(|finals| &finals.others).map(trial).collect::<Json>(),
        "speedup": speedup(study),
        "wisdom": wisdom.map(|(path, _)| path.to_string_lossy()),
        "error": error,
    })
}
