//! What a release has changed, and what has failed in the jobs behind it.

use std::collections::BTreeSet;

use maud::html;
use tunefleet_shared::wire::{Channel, JobId, Manifest, Trend};
use tunefleet_shared::wisdom::{self, Change, Side, WisdomFile};

use super::grid::Cell;
use super::widgets::{self, Mood, badge};
use super::{job, kernel, summary};
use crate::Coordinator;
use crate::error::{Error, Result};

/// A cell for each record that differs. `before` is the release before, if there is one.
pub(super) async fn between(
    coordinator: &Coordinator,
    before: Option<&Manifest>,
    release: &Manifest,
) -> Result<Vec<Cell>> {
    let only_in = |one: Option<&Manifest>, other: Option<&Manifest>| {
        let files = one.into_iter().flat_map(|manifest| &manifest.files);
        let differing =
            files.filter(|(name, digest)| other.and_then(|other| other.files.get(*name)) != Some(digest));
        differing.map(|(_, digest)| *digest).collect()
    };
    let old = coordinator.read_files(only_in(before, Some(release))).await?;
    let new = coordinator.read_files(only_in(Some(release), before)).await?;
    let cell = |change: Change| {
        let file = new.iter().chain(&old).find(|file| file.key == change.key)?;
        Some(cell(&release.channel, file, change))
    };
    Ok(wisdom::diff(&old, &new).into_iter().filter_map(cell).collect())
}

fn cell(channel: &Channel, file: &WisdomFile, change: Change) -> Cell {
    let record = change.new.as_ref().and_then(|_| file.exact((&change.device, change.problem_size)));
    let gain = match (&change.old, change.percent()) {
        (_, Some(percent)) => {
            Some(1.0 / (1.0 + percent / 100.0)).filter(|gain| gain.is_finite() && *gain > 0.0)
        }
        (None, None) => record.and_then(|record| record.noted_gain()),
        (Some(_), None) => None,
    };
    let trend = match (&change.old, gain) {
        (None, Some(gain)) => Trend::of_change(Some(100.0 * (1.0 / gain - 1.0))).max(Trend::Faster),
        _ => Trend::of_change(change.percent()),
    };
    let score = |side: &Side| {
        side.time_ms.map_or("not measured".into(), |value| widgets::score(&file.objective, value))
    };
    let describe = |side: &Option<Side>| {
        side.as_ref().map_or("no record".into(), |side| {
            let values: Vec<_> = side.config.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("{} ({})", values.join(", "), score(side))
        })
    };
    let content = html! {
        @if let Some(new) = &change.new { span { (score(new)) } " " (summary::gain(trend, gain)) " " }
        @if change.percent().is_none() { span.quiet { (change.kind()) } }
        @if change.new.as_ref().is_some_and(|new| new.unverified) { " " (badge(Mood::Doubtful, "unverified")) }
    };
    Cell {
        note: format!("before: {}; after: {}", describe(&change.old), describe(&change.new)),
        link: Some(kernel::address(channel, &change.key)),
        device: column(&change.device, record.is_some_and(|record| record.simulated)),
        key: change.key,
        size: change.problem_size,
        trend,
        gain,
        content,
    }
}

/// A device's name as a study's class shows it.
pub(super) fn column(device: &str, is_simulated: bool) -> String {
    if is_simulated { format!("{device} (simulated)") } else { device.into() }
}

/// A cell for each of these jobs' studies that has failed.
pub(super) async fn failures(coordinator: &Coordinator, jobs: BTreeSet<JobId>) -> Result<Vec<Cell>> {
    let mut failed = Vec::new();
    for id in jobs {
        let status = match coordinator.job_status(id).await {
            // An adopted release names jobs that this database has never had.
            Err(Error::NotFound(_)) => continue,
            status => status?,
        };
        let cells = job::cells(&status, |study| Some(format!("/ui/studies/{study}")));
        failed.extend(cells.into_iter().filter(|cell| cell.trend == Trend::Failed));
    }
    Ok(failed)
}
