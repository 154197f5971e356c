//! Releases: their list, what each changed, and their files.

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use maud::{Markup, html};
use tunefleet_shared::counted;
use tunefleet_shared::wire::{Channel, Manifest, ReleaseName, ReleaseSummary, StudyCounts, Trend};

use super::grid::{Cell, Grid, Selection};
use super::session::Viewer;
use super::widgets::{self, Mood, Paging, badge, date, with_code};
use super::{App, Page, attachment, changes, jobs, layout, summary};
use crate::Coordinator;
use crate::api::InChannel;
use crate::db::channels;
use crate::error::{Error, Result};

const RELEASES_PER_PAGE: usize = 15;

/// Of a release's page, or of something under it.
pub(super) fn address(channel: &Channel, release: i64, under: &str) -> String {
    format!("/ui/releases/{release}{under}{}", widgets::in_channel(channel))
}

pub(super) fn download(channel: &Channel, release: i64) -> Markup {
    html! { a.button href=(address(channel, release, "/wisdom.tar.gz")) { "Download release " (release) } }
}

/// The manifest of the first release of `history`, with what it has changed and what has failed in its jobs.
pub(super) async fn changes_of(
    coordinator: &Coordinator,
    channel: &Channel,
    history: &[ReleaseSummary],
) -> Result<(Manifest, Vec<Cell>)> {
    let number = history.first().map_or(0, |summary| summary.release);
    let manifest = coordinator.manifest(channel, &ReleaseName::Number(number)).await?;
    let before = match history.get(1) {
        Some(before) => Some(coordinator.manifest(channel, &ReleaseName::Number(before.release)).await?),
        None => None,
    };
    let mut cells = changes::between(coordinator, before.as_ref(), &manifest).await?;
    let jobs = manifest.causes.iter().filter_map(|cause| cause.job).collect();
    cells.extend(changes::failures(coordinator, jobs).await?);
    Ok((manifest, cells))
}

/// Its tags, its hold and its causes.
pub(super) fn remarks(release: &ReleaseSummary) -> Markup {
    html! {
        @for tag in &release.tags { code.tag { (tag) } " " }
        @if release.held { (badge(Mood::Doubtful, "holds back later releases")) " " }
        @if let (Some(earlier), true) = (release.restores, release.causes.is_empty()) { "Restores release " (earlier) ". " }
        @for cause in &release.causes {
            span.quiet { (cause.owner) } " "
            @match cause.job { Some(job) => a href={ "/ui/jobs/" (job) } { (with_code(&cause.action)) }, None => (with_code(&cause.action)) }
            ". "
        }
    }
}

pub(super) async fn list(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(InChannel { channel }): Query<InChannel>,
    Query(paging): Query<Paging>,
) -> Page {
    let history = coordinator.history(&channel).await?;
    let mut rows = Vec::new();
    for at in paging.range(RELEASES_PER_PAGE, history.len()) {
        let (_, cells) = changes_of(&coordinator, &channel, &history[at..]).await?;
        let count = |trend| cells.iter().filter(|cell| cell.trend == trend).count();
        let counts = StudyCounts {
            studies: cells.len(),
            failed: count(Trend::Failed),
            slower: count(Trend::Slower),
            faster: count(Trend::Faster),
        };
        rows.push((&history[at], counts));
    }
    let all = channels::all(&mut *coordinator.db.connection().await?).await?;
    let link = |page: usize| widgets::query([("channel", channel.as_str()), ("page", &page.to_string())]);
    let body = html! {
        div.row.title { h1 { "Releases of " (channel) } (widgets::channel_choice(&all, Some(&channel), false)) }
        @if rows.is_empty() { p.empty { "Nothing is released yet. The first job that finishes makes a release." } } @else {
            (widgets::list("Releases", &["Release", "Date", "#Changed", "#Faster", "#Slower", "#Failed", "Made by"], html! {
                @for (release, counts) in rows {
                    tr {
                        td { a href=(address(&channel, release.release, "")) { "Release " (release.release) } }
                        td { (date(&release.date)) }
                        td.n data-label="changed" { (counts.studies - counts.failed) }
                        (jobs::count_cells(Some(counts), &format!("/ui/releases/{}{}&", release.release, widgets::query([("channel", channel.as_str())]))))
                        td.wide { (remarks(release)) }
                    }
                }
            }))
        }
        (paging.links_to(RELEASES_PER_PAGE, history.len(), link))
    };
    Ok(layout::page_in(&channel, "Releases", Some(&viewer), "Releases", body))
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Path(name): Path<String>,
    Query(InChannel { channel }): Query<InChannel>,
    Query(selection): Query<Selection>,
) -> Page {
    let number = coordinator.manifest(&channel, &name.parse()?).await?.release;
    let history = coordinator.history(&channel).await?;
    let history = &history[history.partition_point(|summary| summary.release > number)..];
    let (manifest, cells) = changes_of(&coordinator, &channel, history).await?;
    let fixed = [("channel", channel.as_str())];
    let title = format!("Release {number} of {channel}");
    let body = html! {
        div.row.title { h1 { (title) } (download(&channel, number)) }
        p { span.quiet { (date(&manifest.date)) ". " } @if let Some(own) = history.first() { (remarks(own)) } }
        (summary::cards(&cells, Some(&fixed)))
        section #kernels {
            h2 { "Changes" @if let Some(before) = history.get(1) { " since release " (before.release) } }
            @if cells.is_empty() { p.empty { "No record has changed." } } @else { (Grid::new(&cells, &selection).paged(&fixed)) }
        }
        details.card {
            summary { (counted(manifest.files.len(), "file")) }
            p.row { @for name in manifest.files.keys() { a href=(address(&channel, number, &format!("/files/{name}"))) { (name) } } }
        }
    };
    Ok(layout::page_in(&channel, &title, Some(&viewer), "Releases", body))
}

pub(super) async fn archive(
    State(coordinator): App,
    Path(number): Path<i64>,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<Response> {
    let bytes =
        coordinator.archive(&coordinator.manifest(&channel, &ReleaseName::Number(number)).await?).await?;
    Ok(attachment(&format!("wisdom-{number}.tar.gz"), "application/gzip", bytes))
}

pub(super) async fn file(
    State(coordinator): App,
    Path((number, name)): Path<(i64, String)>,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<Response> {
    let mut manifest = coordinator.manifest(&channel, &ReleaseName::Number(number)).await?;
    let digest = manifest.files.remove(&name).ok_or_else(|| Error::NotFound(name.clone()))?;
    Ok(attachment(&name, "application/octet-stream", coordinator.released_wisdom(digest).await?))
}
