//! The list of jobs.

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use tunefleet_shared::wire::{Channel, JobId, JobOutcome, JobState, JobSummary, StudyCounts};

use super::session::Viewer;
use super::widgets::{self, AnyChannel, Mood, badge, date, tile};
use super::{App, Page, layout, releases};
use crate::db::{Connection, channels, jobs, studies};
use crate::error::Result;

const JOBS_PER_PAGE: usize = 25;

#[derive(Deserialize)]
pub(super) struct Newest {
    up_to: Option<JobId>,
}

pub(super) async fn list(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(Newest { up_to }): Query<Newest>,
    Query(asked): Query<AnyChannel>,
) -> Page {
    let channel = asked.chosen()?;
    let mut db = coordinator.db.connection().await?;
    let all =
        jobs::list(&mut db, channel.as_ref(), up_to.unwrap_or(JobId(i64::MAX)), JOBS_PER_PAGE as i64 + 1)
            .await?;
    let mut rows = Vec::new();
    for job in all.iter().take(JOBS_PER_PAGE) {
        rows.push((job, studies::outline(&mut db, job.id).await?));
    }
    let choice = widgets::channel_choice(&channels::all(&mut db).await?, channel.as_ref(), true);
    let count =
        |is_so: fn(StudyCounts) -> bool| rows.iter().filter(|(job, _)| job.counts.is_some_and(is_so)).count();
    let headings =
        ["Job", "State", "#Studies", "#Faster", "#Slower", "#Failed", "Channel", "Owner", "Submitted"];
    let changing = html! {
        @if rows.is_empty() { p.empty { "There is no job yet. Start one with " code { "tunefleet submit" } "." } } @else {
            dl.tiles {
                (tile("Running", rows.iter().filter(|(job, _)| job.state == JobState::Running).count()))
                (tile("With gains", count(|counts| counts.faster > 0)))
                (tile("With regressions", count(|counts| counts.slower > 0)))
                (tile("With failures", count(|counts| counts.failed > 0)))
            }
            (widgets::list("Jobs", &headings, html! {
                @for (job, outline) in &rows {
                    tr {
                        td.wrap {
                            a href={ "/ui/jobs/" (job.id) } { "Job " (job.id) } " "
                            @if job.name.is_empty() { (outline.first_key.as_deref().unwrap_or_default()) } @else { (job.name) }
                        }
                        td { (state(job)) }
                        td.n data-label="studies" { @if job.counts.is_none() { (outline.finished) " of " } (outline.studies) }
                        (count_cells(job.counts, &format!("/ui/jobs/{}?", job.id)))
                        td { (destination(job)) }
                        td.quiet { (job.owner.as_deref().unwrap_or_default()) }
                        td { (date(&job.submitted)) }
                    }
                }
            }))
        }
        @if let Some(older) = all.get(JOBS_PER_PAGE) {
            @let older = older.id.to_string();
            p { a href=(widgets::query([("channel", channel.as_ref().map_or("", Channel::as_str)), ("up_to", &older)])) { "Older jobs" } }
        }
    };
    let body = html! { div.row.title { h1 { "Jobs" } (choice) } (layout::live(true, changing)) };
    Ok(layout::page_in(&channel.unwrap_or_default(), "Jobs", Some(&viewer), "Jobs", body))
}

/// The cells for faster, slower and failed. `link` is the start of an address that can take one more parameter.
pub(super) fn count_cells(counts: Option<StudyCounts>, link: &str) -> Markup {
    let StudyCounts { faster, slower, failed, .. } = counts.unwrap_or_default();
    html! {
        @for (name, count, mood) in [("faster", faster, Mood::Good), ("slower", slower, Mood::Doubtful), ("failed", failed, Mood::Bad)] {
            td.n data-label=(name) {
                @if count > 0 { a.cell href={ (link) "show=" (name) "#kernels" } { (badge(mood, count)) } }
                @else if counts.is_some() { span.quiet { "0" } }
            }
        }
    }
}

/// A job has a tick only if nothing has failed and nothing has become slower.
pub(super) fn state(job: &JobSummary) -> Markup {
    let has_regressions = job.counts.is_some_and(|counts| counts.slower > 0);
    let mood = match (job.state, job.outcome) {
        (JobState::Running, _) => Mood::Busy,
        (JobState::Cancelled, _) => Mood::Idle,
        (_, Some(JobOutcome::SomeFailed | JobOutcome::AllFailed)) => Mood::Bad,
        _ if has_regressions => Mood::Doubtful,
        _ => Mood::Good,
    };
    badge(mood, job.state_in_words())
}

/// A line on the newest job, for the pages that are not about results.
pub(super) async fn newest(db: &mut Connection, channel: Option<&Channel>) -> Result<Markup> {
    let newest = jobs::list(db, channel, JobId(i64::MAX), 1).await?.pop();
    Ok(html! {
        @if let Some(job) = newest {
            p {
                "The newest job: " a href={ "/ui/jobs/" (job.id) } { "job " (job.id) } " " (state(&job))
                @if let Some(StudyCounts { faster, slower, failed, .. }) = job.counts {
                    span.quiet { " (" (faster) " faster, " (slower) " slower, " (failed) " failed)" }
                }
            }
        }
    })
}

/// Its channel, and the release that it has gone into.
pub(super) fn destination(job: &JobSummary) -> Markup {
    html! {
        (job.channel)
        @match (job.withheld, job.release) {
            (Some(why), _) => { ", " span.quiet title=(why.explanation()) { "not published" } },
            (None, Some(release)) => { ", " a href=(releases::address(&job.channel, release, "")) { "release " (release) } },
            (None, None) => {},
        }
    }
}
