//! The winners of two jobs, side by side.

use std::collections::{BTreeMap, BTreeSet};

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wire::{JobId, JobStatus, StudyStatus, Trend, change_percent};

use super::grid::{Cell, Grid, Selection};
use super::session::Viewer;
use super::{App, Page, job, jobs, layout, summary};

#[derive(Deserialize)]
pub(super) struct Pair {
    old: JobId,
    new: JobId,
}

/// A key, a size and a device.
type Place<'a> = (&'a str, ProblemSize, String);

/// Of a class's studies, one with a winner counts.
fn by_place(status: &JobStatus) -> BTreeMap<Place<'_>, &StudyStatus> {
    let mut studies: Vec<_> = status.studies.iter().collect();
    studies.sort_by_key(|study| study.finals().is_some());
    studies
        .into_iter()
        .map(|study| ((study.key.as_str(), study.problem_size, study.device.to_string()), study))
        .collect()
}

fn cell((key, size, device): &Place<'_>, old: Option<&StudyStatus>, new: Option<&StudyStatus>) -> Cell {
    let cost = |study: &StudyStatus| Some(study.cost(&study.finals()?.winner)?.median);
    let comparable = old.zip(new).filter(|(old, new)| old.objective == new.objective);
    let percent = comparable.and_then(|(old, new)| change_percent(cost(old)?, cost(new)?));
    let gain =
        percent.map(|percent| 1.0 / (1.0 + percent / 100.0)).filter(|gain| gain.is_finite() && *gain > 0.0);
    let trend = match new.map(StudyStatus::trend) {
        Some(trend @ (Trend::Failed | Trend::Open)) => trend,
        _ => Trend::of_change(percent),
    };
    let side = |study: Option<&StudyStatus>| -> Markup {
        match study {
            Some(study) if study.finals().is_some() => html! { (job::best(study)) },
            Some(study) => job::phase(study),
            None => html! { "–" },
        }
    };
    Cell {
        key: key.to_string(),
        size: *size,
        device: device.clone(),
        trend,
        gain,
        note: new.and_then(StudyStatus::error).unwrap_or_default().into(),
        link: new.or(old).map(|study| format!("/ui/studies/{}", study.id)),
        content: html! { span.quiet { (side(old)) " → " } (side(new)) " " (summary::gain(trend, gain)) },
    }
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(pair): Query<Pair>,
    Query(selection): Query<Selection>,
) -> Page {
    let both = [coordinator.job_status(pair.old).await?, coordinator.job_status(pair.new).await?];
    let [old, new] = both.each_ref().map(by_place);
    let places = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let cells: Vec<_> = places
        .into_iter()
        .map(|place| cell(place, old.get(place).copied(), new.get(place).copied()))
        .collect();
    let ids = [pair.old.to_string(), pair.new.to_string()];
    let fixed = [("old", ids[0].as_str()), ("new", ids[1].as_str())];
    let title = format!("Job {} against job {}", pair.new, pair.old);
    let body = html! {
        h1 { (title) }
        @for JobStatus { job, .. } in both.iter().rev() {
            p { a href={ "/ui/jobs/" (job.id) } { "Job " (job.id) } " " (job.name) " " (jobs::state(job)) " " span.quiet { (job.channel) } }
        }
        (summary::cards(&cells, Some(&fixed)))
        section #kernels { h2 { "Kernels" } (Grid::new(&cells, &selection).paged(&fixed)) }
    };
    Ok(layout::page(&title, Some(&viewer), "Jobs", body))
}
