//! The list of jobs, and one job with its studies.

use std::collections::HashMap;

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{JobId, JobState, JobStatus, Phase, Role, Search, StudyStatus, Verdict};

use super::session::Viewer;
use super::widgets::{self, Mood, Paging, action, badge, date, span, tile};
use super::{App, Page, layout, portability};
use crate::db::slots;
use crate::db::{jobs, studies};
use crate::model::Platform;

const JOBS: usize = 50;
const STUDIES: usize = 100;

#[derive(Deserialize)]
pub(super) struct Newest {
    up_to: Option<JobId>,
}

pub(super) async fn list(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(Newest { up_to }): Query<Newest>,
) -> Page {
    let mut db = coordinator.db.connection().await?;
    let (all, mut rows) =
        (jobs::list(&mut db, up_to.unwrap_or(JobId(i64::MAX)), JOBS as i64 + 1).await?, Vec::new());
    for job in all.iter().take(JOBS) {
        rows.push((job, studies::outline(&mut db, job.id).await?));
    }
    let body = html! {
        h1 { "Jobs" }
        @if rows.is_empty() { p.empty { "There is no job yet. Start one with " code { "tunefleet submit" } "." } } @else {
            (widgets::list("Jobs", &["Job", "State", "Kernel", "#Studies done", "#Priority", "Submitted"], html! {
                @for (job, outline) in rows {
                    tr {
                        td { a href={ "/ui/jobs/" (job.id) } { "Job " (job.id) } }
                        td { (state(job.state)) }
                        td { (outline.first_key.as_deref().unwrap_or("no study yet")) @if job.problems > 1 { span.quiet { " (" (job.problems) " problems)" } } }
                        td.n data-label="studies done" { (outline.finished) " of " (outline.studies) } td.n data-label="priority" { (job.priority) } td { (date(&job.submitted)) }
                    }
                }
            }))
        }
        @if let Some(older) = all.get(JOBS) { p { a href={ "?up_to=" (older.id) } { "Older jobs" } } }
    };
    Ok(layout::page("Jobs", Some(viewer), "Jobs", layout::live(true, body)))
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<JobId>,
    Query(paging): Query<Paging>,
) -> Page {
    let status = coordinator.job_status(id).await?;
    let mut db = coordinator.db.connection().await?;
    let (left, shown) =
        (times_left(&status, &slots::platforms(&mut db).await?), paging.range(STUDIES, status.studies.len()));
    // A problem's table needs all of its studies, on whichever page they are.
    let entries = Vec::from_iter(status.studies[shown.clone()].iter().map(|study| study.entry));
    let tables =
        portability::of(&mut db, status.studies.iter().filter(|study| entries.contains(&study.entry)))
            .await?;
    let is_running = status.job.state == JobState::Running;
    let body = html! {
        div.row.title {
            h1 { "Job " (id) } (state(status.job.state))
            a.button href={ "/ui/jobs/" (id) "/report.html" } { "Download report" }
            @if is_running && viewer.may(Role::Submit) { (action("/ui/cancel", "job", id, "Cancel job")) }
        }
        (overview(&status))
        section {
            h2 { "Studies" }
            (study_table(&status.studies[shown.clone()], &status.settings.search, is_running.then(|| &left[shown]), "/ui/studies/"))
            (paging.links(STUDIES, status.studies.len()))
        }
        (tables)
    };
    Ok(layout::page(&format!("Job {id}"), Some(viewer), "Jobs", layout::live(is_running, body)))
}

pub(super) fn state(state: JobState) -> Markup {
    let mood = match state {
        JobState::Running => Mood::Busy,
        JobState::Finished => Mood::Good,
        JobState::Cancelled => Mood::Idle,
    };
    badge(mood, state)
}

pub(super) fn phase(study: &StudyStatus) -> Markup {
    match &study.verdict {
        None => badge(Mood::Busy, study.phase),
        Some(Verdict::Dropped(_)) => badge(Mood::Idle, "dropped"),
        Some(Verdict::NoWinner(_)) => badge(Mood::Bad, "no winner"),
        Some(Verdict::Winner(_)) if study.error().is_some() => badge(Mood::Bad, "not released"),
        Some(Verdict::Winner(_)) => badge(Mood::Good, "finished"),
    }
}

pub(super) fn overview(JobStatus { job, settings, waiting, studies }: &JobStatus) -> Markup {
    let trials: u64 = studies.iter().map(|study| study.tally.trials()).sum();
    html! {
        p.quiet { "Submitted " (date(&job.submitted)) ", with priority " (job.priority) " and the strategy " (settings.search.strategy) "." }
        div { @for reason in waiting { p.notice { b { "Waiting: " } @for (at, piece) in reason.split('`').enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } } } }
        dl.tiles {
            (tile("Studies done", html! { (studies.iter().filter(|study| study.phase == Phase::Finished).count()) " of " (studies.len()) }))
            (tile("Trials", trials))
            (tile("Failed trials", trials - studies.iter().map(|study| study.tally.ok).sum::<u64>()))
            (tile("Device time", span(Millis(studies.iter().map(|study| study.tally.spent_ms.0).sum()))))
        }
    }
}

/// The devices of a class take a job's studies in order, so each also waits for those before it.
fn times_left(status: &JobStatus, present: &[Platform]) -> Vec<String> {
    let mut before: HashMap<_, f64> = HashMap::new();
    let left = |study: &StudyStatus| {
        let platform = slots::platform_of(&study.device, &study.toolchain);
        let devices = present.iter().find(|own| own.digest == platform);
        match (study.phase, devices, study.work_left(&status.settings.search)) {
            (Phase::Finished, ..) => String::new(),
            (_, None, _) => "needs a device".into(),
            (Phase::Finals, ..) => "only the finals".into(),
            (_, _, None) => "not known yet".into(),
            (_, Some(platform), Some(work)) => {
                let sum = before.entry(platform.digest).or_default();
                *sum += work.0;
                format!("about {}", span(Millis(*sum / platform.devices.max(1) as f64)))
            }
        }
    };
    status.studies.iter().map(left).collect()
}

/// Each study links to its number after `link`.
pub(super) fn study_table(
    studies: &[StudyStatus],
    search: &Search,
    left: Option<&[String]>,
    link: &str,
) -> Markup {
    let mut headings = vec!["Problem", "Device", "State", "#Trials", "#Default", "#Best", "#Speed-up"];
    headings.splice(3..3, left.map(|_| ["Progress", "Time left"]).into_iter().flatten());
    html! {
        @if studies.is_empty() { p.empty { "No device has taken it up." } } @else {
            (widgets::list("Studies", &headings, html! {
                @for (at, study) in studies.iter().enumerate() {
                    tr {
                        td { a href={ (link) (study.id) } { (study.key) " " (study.problem_size) } }
                        td { (study.device) } td { (phase(study)) }
                        @if let Some(left) = left {
                            @let percent = if study.phase == Phase::Screening { (100.0 * study.fraction_done(search)) as u8 } else { 100 };
                            td { progress max="100" value=(percent) aria-label="screened" {} " " (percent) "%" }
                            td { (left[at]) }
                        }
                        td.n data-label="trials" { (study.tally.trials()) }
                        td.n data-label="default" { (default(study)) } td.n data-label="best" { (best(study)) } td.n data-label="speed-up" { b { (speedup(study)) } }
                    }
                }
            }))
        }
    }
}

pub(super) fn default(study: &StudyStatus) -> String {
    study
        .tally
        .default
        .as_ref()
        .map_or("–".into(), |own| own.time().map_or_else(|| own.status(), |time| time.to_string()))
}

/// The winner's time or, until there is one, the lowest.
pub(super) fn best(study: &StudyStatus) -> String {
    let time = match study.finals() {
        Some(finals) => finals.winner.outcome.time(),
        None => study.tally.best.as_ref().map(|best| best.time_ms),
    };
    time.map_or("–".into(), |time| time.to_string())
}

pub(super) fn speedup(study: &StudyStatus) -> String {
    study.speedup().map_or("–".into(), |factor| format!("{factor:.2}×"))
}
