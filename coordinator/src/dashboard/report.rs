//! A job as one HTML file that needs nothing else.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{PreEscaped, html};
use tunefleet_shared::wire::{JobId, StudyStatus};

use super::grid::{Grid, Selection};
use super::{App, attachment, job, jobs, layout, portability, study, summary};
use crate::Coordinator;
use crate::error::Result;

/// A report is mailed and attached to tickets. Studies are shown in detail until the details reach this size, and
/// the rest have only their cell in the table.
const DETAILS_BYTES: usize = 1_400_000;
/// Beyond this many, each study's details are folded.
const MAX_UNFOLDED: usize = 4;
/// Portability is shown for this many kernels, which at three sizes and four devices takes about 150 kB.
const MAX_PORTABILITY_KERNELS: usize = 50;
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

pub(super) async fn download(State(coordinator): App, Path(job): Path<JobId>) -> Result<Response> {
    Ok(attachment(
        &format!("job-{job}.html"),
        "text/html; charset=utf-8",
        coordinator.html_report(job).await?,
    ))
}

impl Coordinator {
    pub(crate) async fn html_report(&self, job: JobId) -> Result<String> {
        let status = self.job_status(job).await?;
        let mut by_attention: Vec<_> = status.studies.iter().collect();
        let size_of_change = |study: &StudyStatus| study.gain().map_or(0.0, |gain| gain.ln().abs());
        by_attention
            .sort_by(|a, b| a.trend().cmp(&b.trend()).then(size_of_change(b).total_cmp(&size_of_change(a))));
        // Failures, losses and gains take turns, so that many of one kind leave room for the others.
        let mut in_turns: Vec<_> = by_attention
            .chunk_by(|a, b| a.trend() == b.trend())
            .flat_map(|kind| kind.iter().enumerate())
            .collect();
        in_turns.sort_by_key(|(turn, _)| *turn);
        let mut details = BTreeMap::new();
        let mut bytes = 0;
        for (_, &study) in in_turns {
            let shown = study::for_report(self, study.clone(), status.studies.len() > MAX_UNFOLDED).await?;
            bytes += shown.0.len();
            if bytes > DETAILS_BYTES && !details.is_empty() {
                break;
            }
            details.insert(study.id, shown);
        }
        let cells =
            job::cells(&status, |study| details.contains_key(&study).then(|| format!("#study-{study}")));
        let keys = BTreeSet::from_iter(status.studies.iter().map(|study| &study.key));
        let keys = BTreeSet::from_iter(keys.into_iter().take(MAX_PORTABILITY_KERNELS));
        let compared = status.studies.iter().filter(|study| keys.contains(&study.key));
        let tables = portability::of(&mut *self.db.connection().await?, compared).await?;
        let head = html! {
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            link rel="icon" href="data:,";
            style { (PreEscaped(layout::STYLE)) }
        };
        let body = html! {
            main {
                div.row.title { h1 { "Tuning report: job " (job) " " span.quiet { (status.job.name) } } (jobs::state(&status.job)) }
                p.quiet { (job::origin(&status)) }
                (job::overview(&status, None))
                (summary::cards(&cells, None))
                section #kernels {
                    h2 { "Kernels" }
                    div.filters { label { "Kernel" input #find type="search"; } }
                    (Grid::new(&cells, &Selection::default()).whole())
                }
                (tables)
                @if details.len() < status.studies.len() {
                    h2 { "Studies" }
                    p.quiet { (details.len()) " of " (status.studies.len()) " are shown in detail: failures, the largest losses and the largest gains." }
                }
                @for study in details.values() { (study) }
            }
            script { (PreEscaped(include_str!("assets/report.js"))) }
        };
        Ok(layout::document(&format!("Report of job {job}"), head, body))
    }
}
