//! The table of winners against defaults, and all that a user should know about them.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use tunefleet_shared::counted;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::trial::{Millis, Outcome, Trial};
use tunefleet_shared::wire::{
    Delivery, ErrorFrontPoint, FrontPoint, JobStatus, JobSummary, StudyStatus, Trend, Verdict, Withheld,
};
use tunefleet_shared::wisdom::Merge;
use tunefleet_tuner::results;

use super::{Output, metrics_text, or_dash, say, table, title, warn};
use crate::exit::Exit;

/// A search that has seen less than this share of a space often ends far from its best, however settled it looks.
const SMALL_COVERAGE: f64 = 0.1;

pub(crate) fn print(output: Output, studies: &[StudyStatus]) {
    print_studies(output, studies, true);
}

pub(crate) fn print_results(output: Output, status: &JobStatus) {
    print_studies(output, &status.studies, status.job.withheld.is_none());
}

fn print_studies(output: Output, studies: &[StudyStatus], is_written: bool) {
    output.print(&studies.iter().map(|study| document(study, is_written)).collect::<Json>(), || {
        winners(studies)
    });
    all_remarks(studies, is_written);
}

pub(crate) fn print_job(output: Output, status: &JobStatus) {
    let job = &status.job;
    let document = json!({
        "job": job.id,
        "name": job.name,
        "state": job.state,
        "outcome": job.outcome,
        "counts": job.counts,
        "priority": job.priority,
        "submitted": job.submitted,
        "owner": job.owner,
        "channel": job.channel,
        "release": job.release,
        "withheld": job.withheld,
        "waiting": status.waiting,
    "findings": status.findings,
        "studies": status.studies.iter().map(|study| document(study, job.withheld.is_none())).collect::<Json>(),
    });
    output.print(&document, || {
        format!("{}\n{}", job_header(status), winners(&status.studies)).trim_end().to_owned()
    });
    all_remarks(&status.studies, job.withheld.is_none());
    let winners = status.studies.iter().filter(|study| study.delivery.is_some());
    let uncompared = winners.filter(|study| study.change_percent().is_none()).count();
    if status.publishing.fail_if_slower.is_some() && uncompared > 0 {
        warn(format_args!(
            "--fail-if-slower: `{}` has no record to compare {} with",
            job.channel,
            counted(uncompared, "winner")
        ));
    }
    match job.withheld {
        Some(why @ Withheld::Slower) => {
            say(format_args!("error: nothing is published, since {}", why.explanation()))
        }
        Some(Withheld::NoPublish) | None => {}
        Some(why) => warn(format_args!("job {} is not published, since {}", job.id, why.explanation())),
    }
}

fn job_header(JobStatus { job, waiting, findings, .. }: &JobStatus) -> String {
    let JobSummary { id, name, channel, priority, submitted, .. } = job;
    let owner = job.owner.as_ref().map(|owner| format!(" by {owner}")).unwrap_or_default();
    let published = match (job.withheld, job.release) {
        (Some(why), _) => format!(", not published: {}", why.explanation()),
        (None, Some(release)) => format!(", release {release}"),
        (None, None) => String::new(),
    };
    let name = if name.is_empty() { String::new() } else { format!("name {name}, ") };
    let mut lines = vec![
        format!("job {id}: {}, priority {priority}, submitted {submitted}{owner}", job.state_in_words()),
        format!("{name}channel {channel}{published}"),
    ];
    lines.extend(waiting.iter().map(|reason| format!("waiting: {reason}")));
    lines.extend(findings.iter().map(|found| super::finding_text(&found.host, &found.finding)));
    lines.join("\n")
}

/// Success is a winner for each problem on each device class, under any toolchain.
pub(crate) fn verdict(studies: &[StudyStatus]) -> Result<(), Exit> {
    if StudyStatus::unanswered(studies).next().is_none() { Ok(()) } else { Err(Exit::Reported) }
}

fn winners(studies: &[StudyStatus]) -> String {
    let header =
        ["key", "size", "device", "trials", "default", "winner", "speed-up", "output", "configuration"];
    let profiles = studies.iter().filter_map(profile);
    Vec::from_iter([table(header, studies.iter().map(row))].into_iter().chain(profiles)).join("\n\n")
}

/// The winner's profile beside the default's, and under them what bounds the winner.
fn profile(study: &StudyStatus) -> Option<String> {
    let (winner, default) = study.profiles()?;
    let rows = winner.beside(default.as_ref()).into_iter();
    let rows = rows.map(|(figure, winners, defaults)| [figure.into(), or_dash(winners), or_dash(defaults)]);
    Some(format!("{}\n{}", table([&title(study), "winner", "default"], rows), winner.verdict()))
}

/// Unless `is_written`, the deliveries only say what would have happened.
fn all_remarks(studies: &[StudyStatus], is_written: bool) {
    let mut files = BTreeSet::new();
    for study in studies {
        remarks(study);
        let Some(Delivery { file, merge, .. }) = &study.delivery else { continue };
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
            Merge::Written(_) if !is_written => {}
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
        match (study.speedup(), regression(study)) {
            (_, Some(percent)) => format!("SLOWER by {percent:.0}%"),
            (factor, None) => factor.map_or("-".into(), |factor| format!("{factor:.2}x")),
        },
        checked.unwrap_or("-").into(),
        winner.map(|winner| winner.config.describe(&study.parameters)).unwrap_or_default(),
    ]
}

/// By how many percent the winner is slower than its channel's record, if that is notable.
fn regression(study: &StudyStatus) -> Option<f64> {
    study.change_percent().filter(|_| study.trend() == Trend::Slower)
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
    if let Some(reason) = &tally.why_counters_are_missing {
        warn(format_args!("{name}: counters are missing: {reason}"));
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
    match (regression(study), study.change_percent()) {
        (Some(percent), _) => warn(format_args!("{name}: {percent:.1}% slower than the channel's record")),
        (None, Some(percent)) => say(format_args!("{name}: {percent:+.1}% against the channel's record")),
        (None, None) => {}
    }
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
    for ErrorFrontPoint { config, time_ms, output_error } in &tally.error_front {
        say(format_args!(
            "{name}: on the time-error front: {time_ms}, error {output_error:.3e}, {}",
            config.describe(&study.parameters)
        ));
    }
    if let Some(error) = finals.winner.outcome.timing().and_then(|timing| timing.output_error) {
        say(format_args!("{name}: the winner's error is {error:.3e}"));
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

fn document(study: &StudyStatus, is_written: bool) -> Json {
    let mut statuses = json!(study.tally.failed);
    statuses["ok"] = json!(study.tally.ok);
    let wisdom = study
        .delivery
        .as_ref()
        .filter(|delivery| is_written && matches!(delivery.merge, Merge::Written(_) | Merge::Unchanged));
    let on_front = |own: &FrontPoint| json!({"config": results::json::config(&study.parameters, &own.config), "time_ms": own.time_ms, "energy_j": own.energy_j});
    let on_error_front = |point: &ErrorFrontPoint| {
        let config = results::json::config(&study.parameters, &point.config);
        json!({"config": config, "time_ms": point.time_ms, "output_error": point.output_error})
    };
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
        "change_percent": study.change_percent(),
        "trend": study.trend(),
        "skipped": study.tally.skipped,
        "unchecked": study.finals().and_then(|finals| finals.winner.outcome.timing()).map(|timing| &timing.unchecked),
        "objective": Objective::label(study.objective.as_ref()),
        "disturbed": study.tally.disturbed,
        "coverage": study.coverage(),
        "still_improving": study.was_improving(),
        "front": study.tally.front.iter().map(on_front).collect::<Json>(),
        "error_front": study.tally.error_front.iter().map(on_error_front).collect::<Json>(),
        "profile": results::json::profile(study),
        "why_counters_are_missing": study.tally.why_counters_are_missing,
        "wisdom": wisdom.map(|delivery| &delivery.file),
        "error": study.error(),
    })
}
