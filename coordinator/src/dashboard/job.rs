//! One job with its studies.

use std::collections::{HashMap, HashSet};

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use tunefleet_shared::trial::{Millis, Trial};
use tunefleet_shared::wire::{JobId, JobState, JobStatus, Phase, StudyId, StudyStatus, Trend, Verdict};

use super::grid::{Cell, Grid, Selection};
use super::session::Viewer;
use super::widgets::{self, Mood, action, badge, date, span, tile, with_code};
use super::{App, Page, jobs, layout, portability, summary};
use crate::db::slots;
use crate::model::Platform;

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<JobId>,
    Query(selection): Query<Selection>,
) -> Page {
    let status = coordinator.job_status(id).await?;
    let job = &status.job;
    let cells = cells(&status, |study| Some(format!("/ui/studies/{study}")));
    let grid = Grid::new(&cells, &selection);
    let keys = grid.keys_on_page();
    let mut db = coordinator.db.connection().await?;
    let left = time_left(&status, &slots::platforms(&mut db).await?);
    let tables =
        portability::of(&mut db, status.studies.iter().filter(|study| keys.contains(&study.key.as_str())))
            .await?;
    let is_running = job.state == JobState::Running;
    let may_submit = viewer.may_submit_to(&job.channel) && viewer.sees_wisdom;
    let body = html! {
        div.row.title {
            h1 { "Job " (id) " " span.quiet { (job.name) } } (jobs::state(job))
            a.button href={ "/ui/jobs/" (id) "/report.html" } { "Download report" }
            @if is_running && viewer.may_submit_to(&job.channel) { (action("/ui/cancel", "job", id, "Cancel job")) }
            @if may_submit && job.counts.is_some_and(|counts| counts.failed > 0) { (action("/ui/retry", "job", id, "Retry what failed")) }
        }
        p.quiet { (origin(&status)) @if viewer.sees_wisdom { " Channel " (jobs::destination(job)) "." } }
        (overview(&status, left))
        (summary::cards(&cells, Some(&[])))
        section #kernels {
            h2 { "Kernels" }
            p.quiet { "Each winner's time, and its speed over the channel's last record or else over what the application ran before." }
            @if cells.is_empty() { p.empty { "No device has taken it up." } } @else { (grid.paged(&[])) }
        }
        (tables)
        form.filters.compare action="/ui/compare" {
            input type="hidden" name="new" value=(id);
            label { "Compare with job" input type="number" name="old" min="1" required value=((id.0 - 1).max(1)); }
            button { "Compare" }
        }
    };
    Ok(layout::page_in(
        &job.channel,
        &format!("Job {id}"),
        Some(&viewer),
        "Jobs",
        layout::live(is_running, body),
    ))
}

pub(super) fn origin(JobStatus { job, settings, .. }: &JobStatus) -> Markup {
    html! {
        "Submitted " (date(&job.submitted)) @if let Some(owner) = &job.owner { " by " (owner) }
        ", with priority " (job.priority) " and the strategy " (settings.search.strategy) "."
    }
}

pub(super) fn overview(
    JobStatus { job, waiting, studies, .. }: &JobStatus,
    time_left: Option<String>,
) -> Markup {
    let trials: u64 = studies.iter().map(|study| study.tally.trials()).sum();
    html! {
        div {
            @for reason in waiting { p.notice { b { "Waiting: " } (with_code(reason)) } }
            @if let Some(why) = job.withheld { p.notice { b { "Not published: " } (with_code(why.explanation())) "." } }
        }
        dl.tiles {
            (tile("Studies done", html! { (studies.iter().filter(|study| study.phase == Phase::Finished).count()) " of " (studies.len()) }))
            (tile("Trials", trials))
            (tile("Failed trials", trials - studies.iter().map(|study| study.tally.ok).sum::<u64>()))
            (tile("Device time", span(Millis(studies.iter().map(|study| study.tally.spent_ms.0).sum()))))
            @if let Some(left) = time_left { (tile("Time left", left)) }
        }
    }
}

/// The screening that remains on the platform that has the most. A study that has not begun is taken to need as
/// long as those that have.
fn time_left(status: &JobStatus, present: &[Platform]) -> Option<String> {
    if status.job.state != JobState::Running {
        return None;
    }
    let search = &status.settings.search;
    let whole = |study: &StudyStatus| Some(study.tally.spent_ms.0 + study.work_left(search)?.0);
    let known: Vec<f64> = status.studies.iter().filter_map(whole).collect();
    let typical = known.iter().sum::<f64>() / known.len().max(1) as f64;
    let mut remaining: HashMap<_, f64> = HashMap::new();
    for study in status.studies.iter().filter(|study| study.phase != Phase::Finished) {
        let platform = slots::platform_of(&study.device, &study.toolchain);
        let Some(devices) = present.iter().find(|known| known.digest == platform).map(|known| known.devices)
        else {
            return Some("needs a device".into());
        };
        let work = if study.phase == Phase::Finals {
            0.0
        } else {
            study.work_left(search).map_or(typical, |work| work.0)
        };
        *remaining.entry(platform).or_default() += work / devices.max(1) as f64;
    }
    Some(match remaining.into_values().reduce(f64::max) {
        Some(longest) if !known.is_empty() => format!("about {}", span(Millis(longest))),
        _ => "not known yet".into(),
    })
}

/// A study that another of its class has answered for, under another toolchain, has no cell.
pub(super) fn cells(status: &JobStatus, link: impl Fn(StudyId) -> Option<String>) -> Vec<Cell> {
    let unanswered: HashSet<_> = StudyStatus::unanswered(&status.studies).map(|study| study.id).collect();
    let is_shown = |study: &&StudyStatus| study.error().is_none() || unanswered.contains(&study.id);
    let cell = |study: &StudyStatus| {
        let trend = study.trend();
        let content = html! {
            @match (&study.verdict, trend) {
                (None, _) => {
                    @let percent = if study.phase == Phase::Screening { (100.0 * study.fraction_done(&status.settings.search)) as u8 } else { 100 };
                    progress max="100" value=(percent) aria-label="screened" {} " " (percent) "%"
                },
                (_, Trend::Failed | Trend::Open) => (phase(study)),
                _ => { span { (best(study)) } " " (summary::gain(trend, study.gain())) },
            }
        };
        let described = |winner: &Trial| {
            format!("{}; the default takes {}", winner.config.describe(&study.parameters), default(study))
        };
        Cell {
            key: study.key.clone(),
            size: study.problem_size,
            device: study.device.to_string(),
            trend,
            gain: study.gain().filter(|_| trend != Trend::Failed),
            note: study
                .error()
                .map(String::from)
                .or(study.finals().map(|finals| described(&finals.winner)))
                .unwrap_or_default(),
            link: link(study.id),
            content,
        }
    };
    status.studies.iter().filter(is_shown).map(cell).collect()
}

pub(super) fn phase(study: &StudyStatus) -> Markup {
    match &study.verdict {
        None => badge(Mood::Busy, study.phase),
        Some(Verdict::Dropped(_)) => badge(Mood::Idle, "dropped"),
        Some(Verdict::NoWinner(_)) => badge(Mood::Bad, "no winner"),
        Some(Verdict::Winner(_)) if study.error().is_some() => badge(Mood::Bad, "not released"),
        Some(Verdict::Winner(_)) if study.trend() == Trend::Slower => {
            summary::gain(Trend::Slower, study.gain())
        }
        Some(Verdict::Winner(_)) => badge(Mood::Good, "finished"),
    }
}

pub(super) fn default(study: &StudyStatus) -> String {
    study
        .tally
        .default
        .as_ref()
        .map_or("–".into(), |outcome| outcome.time().map_or_else(|| outcome.status(), widgets::time))
}

/// The winner's time or, until there is a winner, the lowest time so far.
pub(super) fn best(study: &StudyStatus) -> String {
    let time = match study.finals() {
        Some(finals) => finals.winner.outcome.time(),
        None => study.tally.best.as_ref().map(|best| best.time_ms),
    };
    time.map_or("–".into(), widgets::time)
}
