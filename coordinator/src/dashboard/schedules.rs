//! The schedules, with what their last jobs found.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use tunefleet_shared::counted;
use tunefleet_shared::wire::{RunRequest, ScheduleStatus};

use super::session::Viewer;
use super::widgets::{self, AnyChannel, Mood, badge, date, span, with_code};
use super::{App, Page, jobs, layout};
use crate::db::{channels, schedules};

struct Listed {
    status: ScheduleStatus,
    stale: usize,
    /// The studies that failed last time, in whichever of its jobs.
    failing: usize,
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(asked): Query<AnyChannel>,
) -> Page {
    let channel = asked.chosen()?;
    let mut db = coordinator.db.connection().await?;
    let choice = widgets::channel_choice(&channels::all(&mut db).await?, channel.as_ref(), true);
    let rows = schedules::all(&mut db, channel.as_ref()).await?;
    drop(db);
    let mut all = Vec::new();
    for row in &rows {
        let (stale, _) = coordinator.stale_studies(row, RunRequest::default()).await?;
        let (failing, _) =
            coordinator.stale_studies(row, RunRequest { failed: true, ..RunRequest::default() }).await?;
        all.push(Listed {
            status: coordinator.schedule_status(row).await?,
            stale: stale.len(),
            failing: failing.len(),
        });
    }
    let headings = ["Schedule", "Last job", "#Faster", "#Slower", "#Failed", "#Stale", "Retunes", "Action"];
    let body = html! {
        div.row.title { h1 { "Schedules" } (choice) }
        @for warning in all.iter().filter_map(|listed| listed.status.superseded_warning()) { p.notice { (with_code(&warning)) } }
        @if all.is_empty() { p.empty { "There is none. Add one with " code { "tunefleet schedule add" } "." } } @else {
            (widgets::list("Schedules", &headings, html! { @for listed in &all { (row(listed, &viewer)) } }))
        }
    };
    Ok(layout::page_in(&channel.unwrap_or_default(), "Schedules", Some(&viewer), "Schedules", body))
}

fn row(Listed { status, stale, failing }: &Listed, viewer: &Viewer) -> Markup {
    let ScheduleStatus { schedule, paused, next, owner, last_job_summary: last_job, problems, .. } = status;
    let channel = &schedule.submission.publishing.channel;
    let verbs = [
        Some(if *paused { "Resume" } else { "Pause" }),
        (*stale > 0).then_some("Retune"),
        (*failing > 0).then_some("Retry"),
    ];
    html! {
        tr {
            td.wrap {
                b { (schedule.name) } " " @if *paused { (badge(Mood::Idle, "paused")) }
                div.detail { (counted(problems.len(), "problem")) " in " (channel) @if let Some(owner) = owner { ", of " (owner) } }
            }
            td { @if let Some(job) = last_job { a href={ "/ui/jobs/" (job.id) } { "Job " (job.id) } div { (jobs::state(job)) } } }
            (jobs::count_cells(last_job.as_ref().and_then(|job| job.counts), &format!("/ui/jobs/{}?", status.last_job.map_or(0, |job| job.0))))
            td.n data-label="stale" { (stale) @if *failing > 0 { div { (badge(Mood::Bad, format!("{failing} failing"))) } } }
            td.wide {
                "for new devices and drivers"
                @if let Some(cron) = &schedule.cron { "; at " code { (cron) } " " (schedule.time_zone) }
                @if let Some(age) = schedule.max_age_ms { "; after " (span(age)) }
                @if let Some(next) = next { div.detail { "next " (date(next)) } }
            }
            td {
                @if viewer.may_submit_to(channel) {
                    form method="post" action="/ui/schedule" {
                        input type="hidden" name="channel" value=(channel);
                        input type="hidden" name="name" value=(schedule.name);
                        @for verb in verbs.into_iter().flatten() { button name="verb" value=(verb) { (verb) } " " }
                    }
                } @else { span.quiet { "for its submitters" } }
            }
        }
    }
}
