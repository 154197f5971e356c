//! The wisdom that a channel's applications get: what its latest release changed, and what each device runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use maud::html;
use tunefleet_shared::device::{Device, DeviceClass, Needs, Reach};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wire::{Channel, JobId, RunRequest, StaleStudy, Staleness, Trend};
use tunefleet_shared::wisdom::{Listing, Match, WisdomFile};

use super::grid::{Cell, Grid, Selection};
use super::session::Viewer;
use super::widgets::{self, Mood, badge, date};
use super::{App, Page, changes, jobs, kernel, layout, releases, summary};
use crate::Coordinator;
use crate::api::InChannel;
use crate::db::{self, channels, schedules, slots, studies};
use crate::error::Result;

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(InChannel { channel }): Query<InChannel>,
    Query(selection): Query<Selection>,
) -> Page {
    let history = coordinator.history(&channel).await?;
    let mut db = coordinator.db.connection().await?;
    let all_channels = channels::all(&mut db).await?;
    let last_job = db::jobs::list(&mut db, Some(&channel), JobId(i64::MAX), 1).await?.pop();
    drop(db);
    let mut news = Vec::new();
    let mut coverage = Vec::new();
    let mut released_jobs = Vec::new();
    if !history.is_empty() {
        let (manifest, cells) = releases::changes_of(&coordinator, &channel, &history).await?;
        news = cells;
        released_jobs.extend(manifest.causes.iter().filter_map(|cause| cause.job));
        let files = coordinator.read_files(manifest.files.into_values().collect()).await?;
        let fleet = Fleet::of(&coordinator, &channel, &files).await?;
        for file in &files {
            coverage.extend(fleet.cells(&channel, file, needs_of(&coordinator, file).await));
        }
    }
    // A job in which everything fails makes no release.
    let later_job = last_job.filter(|job| !released_jobs.contains(&job.id) && job.release.is_none());
    news.extend(changes::failures(&coordinator, later_job.iter().map(|job| job.id).collect()).await?);
    let trends: BTreeMap<_, _> =
        news.iter().map(|cell| ((&cell.key, cell.size, &cell.device), (cell.trend, cell.gain))).collect();
    for cell in &mut coverage {
        if let Some(&(trend, gain)) = trends.get(&(&cell.key, cell.size, &cell.device)) {
            cell.content = html! {
                (cell.content)
                @if trend == Trend::Slower { " " (summary::gain(trend, gain)) }
                @if trend == Trend::Failed { " " (badge(Mood::Bad, "retune failed")) }
            };
            cell.trend = trend;
            cell.gain = gain;
        }
    }
    let fixed = [("channel", channel.as_str())];
    let body = html! {
        div.row.title {
            h1 { "Wisdom of " (channel) } (widgets::channel_choice(&all_channels, Some(&channel), false))
            @if let Some(latest) = history.first() { (releases::download(&channel, latest.release)) }
        }
        @if let Some(latest) = history.first() {
            p { a href=(releases::address(&channel, latest.release, "")) { "Release " (latest.release) } ", " (date(&latest.date)) ". " (releases::remarks(latest)) }
        }
        @if let Some(job) = &later_job { p { "Its last job is in no release: " a href={ "/ui/jobs/" (job.id) } { "job " (job.id) } " " (jobs::state(job)) } }
        (summary::cards(&news, Some(&fixed)))
        section #kernels {
            h2 { "Coverage" }
            @if coverage.is_empty() { p.empty { "Nothing is released yet. The first job that finishes makes a release." } }
            @else { (Grid::new(&coverage, &selection).paged(&fixed)) }
        }
    };
    Ok(layout::page_in(&channel, "Wisdom", Some(&viewer), "Wisdom", body))
}

/// What the file's kernel needs of a device. Unknown for imported records, and once its problem is cleaned up.
async fn needs_of(coordinator: &Coordinator, file: &WisdomFile) -> Option<Needs> {
    let problem = file.records().find_map(|record| record.noted("problem")?.parse().ok())?;
    coordinator.outline(problem).await.ok().map(|outline| outline.needs)
}

/// The devices that the coverage is shown for.
struct Fleet {
    /// By name: whether it is simulated. They are those of the records, and those that are present.
    columns: BTreeMap<String, bool>,
    /// Those that are connected, or that a pool offers.
    present: Vec<Device>,
    /// Every class that is present or has had a study.
    classes: Vec<DeviceClass>,
    stale: Vec<StaleStudy>,
}

impl Fleet {
    async fn of(coordinator: &Coordinator, channel: &Channel, files: &[Arc<WisdomFile>]) -> Result<Self> {
        let mut db = coordinator.db.connection().await?;
        let present: Vec<_> =
            slots::obtainable(&mut db).await?.into_iter().map(|platform| platform.device).collect();
        let mut classes = studies::classes(&mut db).await?;
        classes.extend(present.iter().map(|device| device.class.clone()));
        let rows = schedules::all(&mut db, Some(channel)).await?;
        drop(db);
        let mut stale = Vec::new();
        for row in &rows {
            stale.extend(coordinator.stale_studies(row, RunRequest::default()).await?.0);
        }
        let recorded = files
            .iter()
            .flat_map(|file| file.records())
            .map(|record| (record.device.clone(), record.simulated));
        let connected = present.iter().map(|device| (device.class.name.clone(), device.class.is_simulated()));
        Ok(Self { columns: connected.chain(recorded).collect(), present, classes, stale })
    }

    /// A device that cannot run the kernel has no cell.
    fn cells(&self, channel: &Channel, file: &WisdomFile, needs: Option<Needs>) -> Vec<Cell> {
        let can_run = |name: &str| {
            let mut classes = self.classes.iter().filter(|class| class.name == name).peekable();
            classes.peek().is_none()
                || classes.any(|class| needs.is_none_or(|needs| needs.are_met(class, Reach::HostCode)))
        };
        let mut cells = Vec::new();
        for size in BTreeSet::from_iter(file.records().map(|record| record.problem_size)) {
            for (name, &is_simulated) in &self.columns {
                let Some((kind, record)) =
                    file.lookup(name, size).filter(|(kind, _)| *kind == Match::Exact || can_run(name))
                else {
                    continue;
                };
                let (mood, word, detail) = self.judge(file, size, name, kind, record);
                cells.push(Cell {
                    key: file.key.clone(),
                    size,
                    device: changes::column(name, is_simulated),
                    trend: if matches!(mood, Mood::Good) { Trend::Same } else { Trend::Open },
                    gain: record.noted_gain().filter(|_| kind == Match::Exact),
                    note: record.config.describe(&file.parameters),
                    link: Some(kernel::address(channel, &file.key)),
                    content: html! { (badge(mood, word)) " " span.quiet { (detail) } },
                });
            }
        }
        cells
    }

    fn judge(
        &self,
        file: &WisdomFile,
        size: ProblemSize,
        name: &str,
        kind: Match,
        record: &Listing,
    ) -> (Mood, &'static str, String) {
        let is_here = |study: &&StaleStudy| {
            study.key == file.key && study.problem_size == size && study.device.name == name
        };
        // A record that was imported is new to a schedule, but not stale.
        let scheduled = self
            .stale
            .iter()
            .find(is_here)
            .map(|study| study.reason)
            .filter(|why| *why != Staleness::NewDevice);
        let score = widgets::score(&file.objective, record.score);
        match (kind, scheduled.or(self.outdated(record))) {
            (Match::OtherSize, _) => (Mood::Bad, "falls back", format!("to size {}", record.problem_size)),
            (Match::OtherDevice, _) => (Mood::Bad, "falls back", format!("to {}", record.device)),
            (Match::Exact, _) if record.is_converted() => {
                (Mood::Doubtful, "converted", "not measured".into())
            }
            (Match::Exact, Some(why)) => (Mood::Doubtful, "stale", why.to_string()),
            (Match::Exact, None) if record.is_unverified() => (Mood::Doubtful, "unverified", score),
            (Match::Exact, None) => (Mood::Good, "tuned", score),
        }
    }

    /// Only a record that tunefleet wrote has versions that can be compared.
    fn outdated(&self, record: &Listing) -> Option<Staleness> {
        let mut present = self.present.iter().filter(|device| device.class.name == record.device).peekable();
        let differs = |device: &Device| {
            device
                .toolchain
                .0
                .iter()
                .any(|(part, version)| record.noted(&format!("{part}_version")) != Some(version))
        };
        (record.noted("problem").is_some() && present.peek().is_some() && present.all(differs))
            .then_some(Staleness::Toolchain)
    }
}
