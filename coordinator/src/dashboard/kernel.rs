//! One key of a channel: each record's time across the releases, and what each device loses with another's winner.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Channel, Trend, change_percent};
use tunefleet_shared::wisdom::{Listing, WisdomFile, file_name};

use super::chart::{Axis, Chart, Mark};
use super::session::Viewer;
use super::widgets::{self, Mood, Paging, badge, config};
use super::{App, Page, changes, layout, portability, summary};
use crate::api::InChannel;
use crate::db::{releases, studies};
use crate::error::Error;

/// Of the releases that changed the file, this many of the newest are shown.
const VERSIONS: usize = 40;
const RECORDS_PER_PAGE: usize = 24;

#[derive(Deserialize)]
pub(super) struct Key {
    key: String,
}

pub(super) fn address(channel: &Channel, key: &str) -> String {
    format!("/ui/kernel{}", widgets::query([("channel", channel.as_str()), ("key", key)]))
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(InChannel { channel }): Query<InChannel>,
    Query(Key { key }): Query<Key>,
    Query(paging): Query<Paging>,
) -> Page {
    let name = file_name(&key);
    let mut manifests = releases::since(&mut *coordinator.db.connection().await?, &channel, 0).await?;
    manifests.dedup_by(|later, earlier| later.files.get(&name) == earlier.files.get(&name));
    let is_removed = manifests.last().is_some_and(|manifest| !manifest.files.contains_key(&name));
    manifests.retain(|manifest| manifest.files.contains_key(&name));
    let mut manifests = manifests.split_off(manifests.len().saturating_sub(VERSIONS));
    manifests.iter_mut().for_each(|manifest| manifest.files.retain(|other, _| *other == name));
    let files =
        coordinator.read_files(manifests.iter().map(|manifest| manifest.files[&name]).collect()).await?;
    let (Some(latest), Some(last_change)) = (files.last(), manifests.last()) else {
        return Err(Error::not_in(&channel, format_args!("the key `{key}`")));
    };
    let mut news = changes::between(&coordinator, manifests.iter().nth_back(1), last_change).await?;
    let failures =
        changes::failures(&coordinator, last_change.causes.iter().filter_map(|cause| cause.job).collect())
            .await?;
    news.extend(failures.into_iter().filter(|cell| cell.key == key));

    let mut records: Vec<_> = latest.best().into_values().collect();
    records.sort_by_key(|record| record.problem_size);
    let shown = &records[paging.range(RECORDS_PER_PAGE, records.len())];
    let problems: BTreeSet<Digest> =
        shown.iter().filter_map(|record| record.noted("problem")?.parse().ok()).collect();
    let mut db = coordinator.db.connection().await?;
    let mut compared = Vec::new();
    for problem in problems {
        compared.extend(studies::last_won(&mut db, problem).await?);
    }
    compared.sort_by_key(|study| study.id);
    let tables = portability::of(&mut db, compared.iter()).await?;
    let numbers: Vec<_> = manifests.iter().map(|manifest| manifest.release.to_string()).collect();
    let body = html! {
        div.row.title { h1 { (key) " " span.quiet { "in " (channel) } } @if is_removed { (badge(Mood::Bad, "removed since")) } }
        p { "It last changed in " a href=(super::releases::address(&channel, last_change.release, "")) { "release " (last_change.release) } "." }
        (summary::cards(&news, None))
        section {
            h2 { "Across releases" }
            div.charts.small { @for record in shown { (timeline(record, &numbers, &files)) } }
            (paging.links_to(RECORDS_PER_PAGE, records.len(), |page| format!("{}&page={page}", address(&channel, &key))))
        }
        section {
            h2 { "Records" }
            (widgets::list("Records", &["#Size", "Device", "Job", "Configuration"], html! {
                @for record in shown {
                    tr {
                        td.n { (record.problem_size) } td { (changes::column(&record.device, record.simulated)) }
                        td { @if let Some(job) = record.job() { a href={ "/ui/jobs/" (job) } { "Job " (job) } } }
                        td.wide { (config(&latest.parameters, &record.config)) @if record.is_unverified() { (badge(Mood::Doubtful, "unverified")) } }
                    }
                }
            }))
        }
        (tables)
    };
    Ok(layout::page_in(&channel, &key, Some(&viewer), "Wisdom", body))
}

/// `files` are the key's file in each of the releases with these `numbers`.
fn timeline(record: &Listing, numbers: &[String], files: &[Arc<WisdomFile>]) -> Markup {
    let objective = files.last().map_or("time", |file| &file.objective);
    let mut points = Vec::new();
    let mut tips = Vec::new();
    for (at, file) in files.iter().enumerate().filter(|(_, file)| file.objective == objective) {
        let Some((old, value)) = file.exact(record.slot()).and_then(|old| Some((old, old.measured_score()?)))
        else {
            continue;
        };
        let text = format!(
            "release {}: {}, {}",
            numbers[at],
            widgets::score(objective, value),
            old.config.describe(&file.parameters)
        );
        points.push((at as f64, value));
        tips.push(((at as f64, value), text));
    }
    let mut caption =
        record.measured_score().map_or("not measured".into(), |value| widgets::score(objective, value));
    if let [.., (_, before), (_, now)] = points[..]
        && let Some(percent) =
            change_percent(before, now).filter(|&percent| Trend::of_change(Some(percent)) != Trend::Same)
    {
        caption += &format!(", {percent:+.0}%");
    }
    let (unit, scale) = match points.iter().all(|point| point.1 < 1.0) {
        _ if objective != "time" => (objective, 1.0),
        true => ("µs", 1e3),
        false => ("ms", 1.0),
    };
    points.iter_mut().chain(tips.iter_mut().map(|(point, _)| point)).for_each(|point| point.1 *= scale);
    let chart = Chart {
        x: Axis::named(numbers, 8),
        y: Axis::around(unit, points.iter().map(|point| point.1).chain([0.0])),
        size: (340, 150),
        marks: vec![Mark::Line(points.clone()), Mark::Dots(points), Mark::Tips(tips)],
    };
    chart.figure(
        &format!("{} on {}", record.problem_size, changes::column(&record.device, record.simulated)),
        &caption,
    )
}
