//! The fleet: what each device does, the pools, and the quarantines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use tunefleet_shared::wire::{FleetDevice, PoolStatus, Role, StudyId};

use super::session::Viewer;
use super::widgets::{Mood, Paging, action, badge, figure, list, table, tile};
use super::{App, Page, jobs, layout};
use crate::db::{pools, quarantine, shards, slots, studies};

const PAGE: usize = 200;

/// A study that a device holds a shard of.
#[derive(Clone)]
struct Task {
    study: StudyId,
    title: String,
    /// On one device, at the study's pace so far.
    trials_per_second: f64,
}

type Row<'a> = (&'a FleetDevice, Option<&'a Task>);

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(paging): Query<Paging>,
) -> Page {
    let mut db = coordinator.db.connection().await?;
    let (fleet, pools) = (slots::fleet(&mut db).await?, pools::all(&mut db).await?);
    let (quarantined, held) = (quarantine::all(&mut db).await?, shards::holders(&mut db).await?);
    let mut tasks = HashMap::new();
    for &study in BTreeSet::from_iter(held.values()) {
        let (job, _, spec) = studies::spec(&mut db, study).await?;
        let pace = studies::progress(&mut db, study).await?.pace().filter(|pace| pace.0 > 0.0);
        let title = format!("{} {}, job {job}", spec.key, spec.size);
        tasks.insert(study, Task { study, title, trials_per_second: pace.map_or(0.0, |pace| 1e3 / pace.0) });
    }
    let newest_job = jobs::newest(&mut db, None).await?;
    drop(db);
    let rows: Vec<Row> = fleet
        .iter()
        .map(|own| (own, held.get(&own.device.uuid).and_then(|study| tasks.get(study))))
        .collect();
    let body = html! {
        h1 { "Fleet" }
        (newest_job)
        dl.tiles {
            (tile("Hosts", BTreeSet::from_iter(fleet.iter().map(|own| &own.host)).len()))
            (tile("Devices", fleet.len()))
            (tile("At work", at_work(&rows)))
            (tile("Trials a second", throughput(&rows)))
            (tile("Quarantined or drained", quarantined.len()))
        }
        @if !quarantined.is_empty() { (quarantines(&quarantined, &fleet, &viewer)) }
        (devices(&rows, paging))
        (pool_table(&pools))
    };
    Ok(layout::page("Fleet", Some(&viewer), "Fleet", layout::live(true, body)))
}

fn at_work(rows: &[Row]) -> usize {
    rows.iter().filter(|(_, task)| task.is_some()).count()
}

fn throughput(rows: &[Row]) -> String {
    figure(rows.iter().flat_map(|(_, task)| task).fold(0.0, |sum, task| sum + task.trials_per_second))
}

fn devices(rows: &[Row], paging: Paging) -> Markup {
    let mut kinds: BTreeMap<_, Vec<Row>> = BTreeMap::new();
    for row @ (FleetDevice { device, .. }, _) in rows {
        kinds.entry((device.class.to_string(), device.toolchain.to_string())).or_default().push(*row);
    }
    html! {
        @if rows.is_empty() {
            section { h2 { "Devices" } p.empty { "No worker is connected. Start one with " code { "tunefleet work" } "." } }
        } @else {
            section {
                h2 { "Kinds of device" }
                (table("Kinds of device", &["Class", "#Devices", "#At work", "#Trials a second", "Toolchain"], html! {
                    @for ((class, toolchain), own) in &kinds {
                        tr { td { (class) } td.n { (own.len()) } td.n { (at_work(own)) } td.n { (throughput(own)) } td.wide.quiet { (toolchain) } }
                    }
                }))
            }
            section {
                h2 { "Devices" }
                (list("Devices", &["Host", "Device", "Doing", "UUID"], html! {
                    @for (own, task) in &rows[paging.range(PAGE, rows.len())] {
                        tr {
                            td { (own.host) } td { (own.device.class) }
                            td {
                                @match (task, &own.quarantine) {
                                    (_, Some(_)) if own.drained => (badge(Mood::Idle, if task.is_some() { "draining" } else { "drained" })),
                                    (_, Some(_)) => (badge(Mood::Bad, "quarantined")),
                                    (Some(task), _) => { (badge(Mood::Busy, "tuning")) " " a href={ "/ui/studies/" (task.study) } { (task.title) } }
                                    (None, None) => (badge(Mood::Idle, "idle")),
                                }
                            }
                            td.quiet { code { (own.device.uuid) } }
                        }
                    }
                }))
                (paging.links(PAGE, rows.len()))
            }
        }
    }
}

fn quarantines(all: &[(String, String)], fleet: &[FleetDevice], viewer: &Viewer) -> Markup {
    html! {
        section {
            h2 { "Out of service" }
            (list("Quarantines", &["UUID", "Host", "Reason", "Action"], html! {
                @for (uuid, reason) in all {
                    tr {
                        td { code { (uuid) } }
                        td { (fleet.iter().find(|own| own.device.uuid == *uuid).map_or("not connected", |own| &own.host)) }
                        td.wide { (reason) }
                        td { @if viewer.may(Role::Admin) { (action("/ui/end-quarantine", "uuid", uuid, "Release")) } @else { span.quiet { "for an admin" } } }
                    }
                }
            }))
        }
    }
}

fn pool_table(pools: &[PoolStatus]) -> Markup {
    html! {
        section {
            h2 { "Pools" }
            @if pools.is_empty() { p.empty { "The settings name no Slurm or Kubernetes pool." } } @else {
                (list("Pools", &["Pool", "Engine", "Offers", "#Workers", "#Queued", "Doing"], html! {
                    @for pool in pools {
                        tr {
                            td { (pool.name) } td { (pool.engine) }
                            td data-label="offers" { @for device in &pool.devices { div { (device.class) } } @if pool.devices.is_empty() { span.quiet { "not seen yet" } } }
                            td.n data-label="workers" { (pool.workers()) " of " (pool.max_workers) } td.n data-label="queued" { (pool.queued()) }
                            td.wide {
                                @if let Some(error) = &pool.error { (badge(Mood::Bad, "failing")) " " (error) }
                                @else if pool.requests.is_empty() { (badge(Mood::Idle, "idle")) }
                                @for request in &pool.requests { div { code { (request.name) } " " (request.stage) " " span.quiet { (request.note) } } }
                            }
                        }
                    }
                }))
            }
        }
    }
}
