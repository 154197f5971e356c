//! One study: how the search went, what decides the time, and what failed.

mod charts;
mod data;
mod effects;
mod failures;
mod finals;
mod fronts;
mod parallel;
mod profile;
mod table;

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use maud::{Markup, html};
use tokio::task::spawn_blocking;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Phase, StudyId, StudyStatus};

pub(crate) use self::data::Trials;
use self::table::Asked;
use super::chart::Axis;
use super::session::Viewer;
use super::widgets::{self, config, figure, tile};
use super::{App, Page, attachment, job, layout};
use crate::Coordinator;
use crate::db::{inputs, studies};
use crate::error::{Error, Result};

struct View {
    study: StudyStatus,
    trials: Arc<Trials>,
    /// The default configuration. It is unknown once a clean-up has removed the problem.
    default: Option<Config>,
    /// The path of the problem's file, as its submitter named it.
    path: Option<String>,
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<StudyId>,
    Query(asked): Query<Asked>,
) -> Page {
    let view = View::load(&coordinator, id).await?;
    let render = move || {
        let (study, title) = (&view.study, widgets::title(&view.study));
        let changing = html! {
            div.row.title { h1 { (title) } (job::phase(study)) a href={ "/ui/jobs/" (study.job) } { "Job " (study.job) } }
            (view.findings())
        };
        let body = html! { (layout::live(study.phase != Phase::Finished, changing)) (view.table(&asked)) };
        layout::page(&title, Some(&viewer), "Jobs", body)
    };
    Ok(spawn_blocking(render).await?)
}

pub(super) async fn csv(
    State(coordinator): App,
    Path(id): Path<StudyId>,
    Query(asked): Query<Asked>,
) -> Result<Response> {
    let view = View::load(&coordinator, id).await?;
    let text =
        spawn_blocking(move || view.csv(&asked)).await?.map_err(|error| Error::invalid(error.to_string()))?;
    Ok(attachment(&format!("study-{id}.csv"), "text/csv; charset=utf-8", text))
}

pub(super) async fn for_report(
    coordinator: &Coordinator,
    study: StudyStatus,
    is_folded: bool,
) -> Result<Markup> {
    let view = View::of(coordinator, study).await?;
    let render = move || {
        let id = format!("study-{}", view.study.id);
        let title = widgets::title(&view.study);
        let content = html! { (view.findings()) (view.best_trials()) };
        html! {
            @if is_folded { details.card.study id=(id) { summary { b { (title) } " " (job::phase(&view.study)) } (content) } }
            @else { article id=(id) { div.row.title { h1 { (title) } (job::phase(&view.study)) } (content) } }
        }
    };
    Ok(spawn_blocking(render).await?)
}

impl View {
    async fn load(coordinator: &Coordinator, id: StudyId) -> Result<Self> {
        let study = studies::get(&mut *coordinator.db.connection().await?, id).await?;
        Self::of(coordinator, study).await
    }

    async fn of(coordinator: &Coordinator, study: StudyStatus) -> Result<Self> {
        let path = inputs::path(&mut *coordinator.db.connection().await?, study.problem).await?;
        let default =
            coordinator.problem(study.problem).await.ok().map(|problem| problem.space.default_config());
        Ok(Self { trials: coordinator.all_trials(&study).await?, study, default, path })
    }

    fn findings(&self) -> Markup {
        html! { (self.summary()) (self.profile()) (self.search_charts()) (self.parameters()) (self.parallel_coordinates()) (self.fronts()) (self.finals()) (self.failures()) }
    }

    fn summary(&self) -> Markup {
        let (study, tally) = (&self.study, &self.study.tally);
        let winner = study.finals().map(|finals| &finals.winner);
        let timing = winner.and_then(|winner| winner.outcome.timing());
        let is_simulated = study.device.is_simulated();
        html! {
            div {
                @if is_simulated { p.notice { b { "Simulated: " } "these times are replayed from a recording." } }
                @if let Some(error) = study.error() { p.notice { (error) } }
                @if !is_simulated && timing.is_some_and(|timing| !timing.verified) { p.notice { b { "Unverified: " } "no reference has confirmed the winner's output." } }
                @if let Some(why) = timing.and_then(|timing| timing.disturbed.as_ref()) { p.notice { b { "Disturbed: " } (why) } }
                @if let Some(why) = &tally.why_counters_are_missing { p.notice { b { "Counters are missing: " } (widgets::with_code(why)) } }
                @if winner.is_some() && study.was_improving() { p.notice { "The search was still improving, so a larger budget may pay." } }
            }
            dl.tiles {
                (tile("Speed-up", study.speedup().map_or("–".into(), |factor| format!("{factor:.2}×"))))
                @if let Some(percent) = study.change_percent() { (tile("Against the last record", format!("{percent:+.1}%"))) }
                (tile(if winner.is_some() { "Winner" } else { "Fastest so far" }, job::best(study)))
                (tile("Default", job::default(study)))
                (tile("Trials", html! { (tally.trials()) small { " of " (study.space) } }))
                (tile("Failed", tally.trials() - tally.ok))
                @for (name, value) in winner.into_iter().flat_map(|winner| study.metrics_of(winner)) {
                    (tile(name, value.map_or("–".into(), figure)))
                }
            }
            @if let Some(best) = winner.map(|winner| &winner.config).or(tally.best.as_ref().map(|best| &best.config)) {
                p { (config(&study.parameters, best)) }
            }
            @if !is_simulated { p.quiet { (study.toolchain) } }
        }
    }

    fn default_time(&self) -> Option<f64> {
        Some(self.study.tally.default.as_ref()?.time()?.0)
    }

    /// An axis for what the study makes best.
    fn cost_axis(&self, values: impl IntoIterator<Item = f64>) -> Axis {
        match &self.study.objective {
            Some(objective) => Axis::around(&objective.metric.name, values),
            None => Axis::of_times(values),
        }
    }

    /// A cost as users know it: what is maximized is stored negated.
    fn shown(&self, cost: f64) -> f64 {
        if self.study.objective.as_ref().is_some_and(|objective| objective.maximize) { -cost } else { cost }
    }

    fn with_unit(&self, cost: f64) -> String {
        match &self.study.objective {
            Some(objective) => format!("{} {}", figure(self.shown(cost)), objective.metric.name),
            None => widgets::time(Millis(cost)),
        }
    }
}
