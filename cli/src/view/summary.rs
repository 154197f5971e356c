//! The table of winners against defaults, and all that a user should know about them.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use tunefleet_shared::metric::Objective;
use tunefleet_shared::trial::{Millis, Outcome, Trial};
use tunefleet_shared::wire::{Delivery, FrontPoint, JobStatus, JobSummary, StudyStatus, Verdict};
use tunefleet_shared::wisdom::Merge;
use tunefleet_tuner::results;

use super::{Output, metrics_text, say, table, title, warn};
use crate::exit::Exit;

/// A search that has seen less than this share of a space often ends far from its best, however settled it looks.
const SMALL_COVERAGE: f64 = 0.1;

pub(crate) fn print(output: Output, studies: &[StudyStatus]) {
    output.print(&studies.iter().map(document).collect::<Json>(), || winners(studies));
    all_remarks(studies);
}

pub(crate) fn print_job(output: Output, status: &JobStatus) {
    let JobSummary { id, state, priority, submitted, .. } = &status.job;
    let studies: Json = status.studies.iter().map(document).collect();
    let document = json!({"job": id, "state": state, "priority": priority, "submitted": submitted, "waiting": status.waiting, "studies": studies});
    output.print(&document, || {
        let waiting: String = status.waiting.iter().map(|reason| format!("\nwaiting: {reason}")).collect();
        let text = format!(
            "job {id}: {state}, priority {priority}, submitted {submitted}{waiting}\n{}",
            winners(&status.studies)
        );
        text.trim_end().to_owned()
    });
    all_remarks(&status.studies);
}

/// Success is a winner for each problem on each device class, under any toolchain.
pub(crate) fn verdict(studies: &[StudyStatus]) -> Result<(), Exit> {
    if StudyStatus::unanswered(studies).next().is_none() { Ok(()) } else { Err(Exit::Reported) }
}

fn winners(studies: &[StudyStatus]) -> String {
    let header =
        ["key", "size", "device", "trials", "default", "winner", "speed-up", "output", "configuration"];
    table(header, studies.iter().map(row))
}

fn all_remarks(studies: &[StudyStatus]) {
    let mut files = BTreeSet::new();
    for study in studies {
        remarks(study);
        let Some(Delivery { file, merge }) = &study.delivery else { continue };
        match merge {
            Merge::Refused(reason) => say(format_args!("error: {file}: {reason}")),
            Merge::Unchanged => say(format_args!("{}: {file} has this winner already", title(study))),
            Merge::KeptStronger if study.device.is_simulated() => {
                warn(format_args!("{}: not written, since {file} has a measured record", title(study)))
            }
            Merge::KeptStronger => warn(format_args!(
                "{}: not written, since {file} has a verified record and the winner is unverified (--force replaces it)",
                title(study)
            )),
            Merge::Written(remarks) => {
                remarks.iter().for_each(|remark| warn(format_args!("{file}: {remark}")));
                files.insert(file);
            }
        }
    }
    let real = |study: &&StudyStatus| !study.device.is_simulated();
    let mut shared_names = BTreeSet::new();
    for siblings in studies.chunk_by(|a, b| a.entry == b.entry) {
        let has_namesake = |one: &&StudyStatus| {
            siblings
                .iter()
                .filter(real)
                .any(|other| other.device.name == one.device.name && other.device != one.device)
        };
        shared_names
            .extend(siblings.iter().filter(real).filter(has_namesake).map(|study| &study.device.name));
    }
    for name in shared_names {
        warn(format_args!(
            "unlike devices are both called {name}, and wisdom keeps the last to finish; give each its own tuning key"
        ));
    }
    files.iter().for_each(|file| say(format_args!("wrote {file}")));
}

fn row(study: &StudyStatus) -> [String; 9] {
    let winner = study.finals().map(|finals| &finals.winner);
    let show = |outcome: &Outcome| {
        outcome.time().map_or_else(|| outcome.status().to_uppercase(), |time| time.to_string())
    };
    let checked = winner.and_then(|winner| winner.outcome.timing()).map(|timing| match timing.verified {
        _ if study.device.is_simulated() => "simulated",
        true => "verified",
        false => "UNVERIFIED",
    });
    let absent = match (&study.verdict, &study.tally.best) {
        (Some(Verdict::Dropped(_)), _) => "dropped".into(),
        (Some(_), _) => "NONE".into(),
        (None, Some(best)) => format!("{} so far", best.time_ms),
        (None, None) => "-".into(),
    };
    [
        study.key.clone(),
        study.problem_size.to_string(),
        study.device.name.clone(),
        format!("{} of {}", study.tally.trials(), study.space),
        study.tally.default.as_ref().map_or("-".into(), show),
        winner.map_or(absent, |winner| show(&winner.outcome)),
        study.speedup().map_or("-".into(), |factor| format!("{factor:.2}x")),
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
    remark_on_coverage(study);
    if let Some(reason) = tally.skip_reason.as_ref().filter(|_| tally.skipped > 0) {
        warn(format_args!(
            "{name}: {} configurations could not be built, and have no trial: {reason}",
            tally.skipped
        ));
    }
    if tally.reused > 0 {
        say(format_args!(
            "{name}: {} trials were stored already (--remeasure measures them again)",
            tally.reused
        ));
    }
    match &study.verdict {
        Some(Verdict::NoWinner(reason)) => say(format_args!("error: {name}: {reason}")),
        Some(Verdict::Dropped(reason)) => say(format_args!("{name}: {reason}")),
        _ => {}
    }
    let Some(finals) = study.finals() else { return };
    remark_on_incumbent(study, &finals.winner);
    if let Some(timing) = finals.winner.outcome.timing().filter(|timing| timing.samples_ms.len() > 5) {
        let [low, high] = Millis::estimate(&timing.samples_ms).interval.map(Millis);
        let energy = timing.energy().map(|joules| format!(", and {joules:.4e} J")).unwrap_or_default();
        say(format_args!("{name}: with 95% confidence the winner takes {low} to {high}{energy}"));
        timing.disturbed.iter().for_each(|why| warn(format_args!("{name}: during the finals, {why}")));
    }
    if tally.disturbed > 0 {
        warn(format_args!(
            "{name}: {} trials were measured on a disturbed card, and will not be reused",
            tally.disturbed
        ));
    }
    for FrontPoint { config, time_ms, energy_j } in &tally.front {
        say(format_args!(
            "{name}: on the time-energy front: {time_ms}, {energy_j:.4e} J, {}",
            config.describe(&study.parameters)
        ));
    }
    if let Some(text) = metrics_text(study.metrics_of(&finals.winner)) {
        say(format_args!("{name}: the winner has {text}"));
    }
    if let Some(Outcome::Failed(failure)) = &tally.default {
        say(format_args!("WARNING: {name}: THE DEFAULT CONFIGURATION FAILS: {failure}"));
    }
    for Trial { config, outcome } in &finals.others {
        if let Outcome::Failed(failure) = outcome {
            warn(format_args!(
                "{name}: {} is out of the finals: {failure}",
                config.describe(&study.parameters)
            ));
        }
    }
    let timing = finals.winner.outcome.timing().filter(|_| !study.device.is_simulated());
    match timing.filter(|timing| !timing.verified).map(|timing| &timing.unchecked[..]) {
        Some([]) => warn(format_args!(
            "{name}: unverified: no reference was compared, or the untouched input passes as one"
        )),
        Some(outputs) => outputs.iter().for_each(|output| warn(format_args!("{name}: unverified: {output}"))),
        None => {}
    }
    if timing.is_some_and(|timing| timing.sanitized) {
        say(format_args!("{name}: the sanitizers find no error in the winner"));
    }
}

fn remark_on_coverage(study: &StudyStatus) {
    let is_partial = study.finals().is_some() && study.coverage() < 1.0;
    let Some(gain) = study.tally.last_gain.filter(|_| is_partial) else { return };
    let seen = format!(
        "{}: saw {:.1}% of the space, with the last gain at trial {} of {}",
        title(study),
        100.0 * study.coverage(),
        gain.trial,
        study.tally.trials()
    );
    let trend =
        if study.was_improving() { ": it was still improving, so a larger budget may pay" } else { "" };
    if study.coverage() < SMALL_COVERAGE {
        warn(format_args!("{seen}{trend}; so small a part may well miss a faster configuration"));
    } else {
        say(format_args!("{seen}{trend}"));
    }
}

/// Compares the winner with what the application ran before, if its wisdom had a record for it.
fn remark_on_incumbent(study: &StudyStatus, winner: &Trial) {
    let Some(Trial { config, outcome }) = &study.tally.incumbent else { return };
    let name = title(study);
    let before = config.describe(&study.parameters);
    match (outcome, study.speedup_over_incumbent()) {
        _ if *config == winner.config => {
            say(format_args!("{name}: nothing beats what the application runs today, so that stays"))
        }
        (Outcome::Ok(timing), Some(factor)) => {
            say(format_args!(
                "{name}: {factor:.2}x over what the application ran before ({}, {before})",
                timing.median()
            ));
        }
        (Outcome::Failed(failure), _) => {
            warn(format_args!("{name}: what the application ran before ({before}) fails: {failure}"))
        }
        (Outcome::Ok(_), None) => {}
    }
}

fn document(study: &StudyStatus) -> Json {
    let mut statuses = json!(study.tally.failed);
    statuses["ok"] = json!(study.tally.ok);
    let wisdom = study
        .delivery
        .as_ref()
        .filter(|delivery| matches!(delivery.merge, Merge::Written(_) | Merge::Unchanged));
    let on_front = |own: &FrontPoint| json!({"config": results::json::config(&study.parameters, &own.config), "time_ms": own.time_ms, "energy_j": own.energy_j});
    let trial = |trial| results::json::study_trial(study, trial);
    json!({
        "key": study.key,
        "problem_size": study.problem_size,
        "device": study.device.name,
        "toolchain": study.toolchain,
        "simulated": study.device.is_simulated(),
        "phase": study.phase,
        "configurations": u64::try_from(study.space.configurations).map_or(json!(study.space.configurations as f64), Json::from),
        "trials": study.tally.trials(),
        "reused": study.tally.reused,
        "statuses": statuses,
        "default": study.tally.default.as_ref().map(results::json::outcome),
        "winner": study.finals().map(|finals| trial(&finals.winner)),
        "finalists": study.finals().iter().flat_map(|finals| &finals.others).map(trial).collect::<Json>(),
        "speedup": study.speedup(),
        "incumbent": study.tally.incumbent.as_ref().map(trial),
        "speedup_over_incumbent": study.speedup_over_incumbent(),
        "skipped": study.tally.skipped,
        "unchecked": study.finals().and_then(|finals| finals.winner.outcome.timing()).map(|timing| &timing.unchecked),
        "objective": Objective::label(study.objective.as_ref()),
        "disturbed": study.tally.disturbed,
        "coverage": study.coverage(),
        "still_improving": study.was_improving(),
        "front": study.tally.front.iter().map(on_front).collect::<Json>(),
        "wisdom": wisdom.map(|delivery| &delivery.file),
        "error": study.error(),
    })
}
