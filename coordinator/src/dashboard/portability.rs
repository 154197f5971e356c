//! What each device would lose with another's winner.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{Finals, StudyStatus};

use super::widgets::{Mood, badge, table_under};
use crate::db::{Connection, studies, trials};
use crate::error::Result;

/// A loss above this share is marked.
const NOTABLE: f64 = 0.1;
/// More tables than this are folded, since they would be longer than the rest of the page.
const MAX_UNFOLDED: usize = 3;

/// Makes a table for each problem that has winners on several devices. If a class has several studies, the last one
/// counts.
pub(super) async fn of(db: &mut Connection, all: impl Iterator<Item = &StudyStatus>) -> Result<Markup> {
    let mut problems: BTreeMap<_, BTreeMap<String, _>> = BTreeMap::new();
    for study in all {
        let same = problems.entry((&study.key, study.problem_size, &study.parameters)).or_default();
        same.extend(study.finals().map(|finals| (study.device.to_string(), (study, finals))));
    }
    let mut tables = Vec::new();
    for ((key, size, _), devices) in problems.iter().filter(|(_, devices)| devices.len() > 1) {
        let winners: Vec<_> = devices.values().map(|(_, finals)| finals.winner.config.clone()).collect();
        let mut rows = Vec::new();
        for (name, (study, finals)) in devices {
            let context = studies::spec(db, study.id).await?.2.context;
            let mut screened = Vec::new();
            for winner in &winners {
                screened.extend(trials::get(db, study.id, context, winner).await?.map(|stored| stored.trial));
            }
            rows.push(html! {
                tr { th scope="row" { (name) } @for winner in &winners { td.n { (cell(study, finals, &screened, winner)) } } }
            });
        }
        let head = html! { th scope="col" { "On this device" } @for name in devices.keys() { th.n.wrap scope="col" { "winner of " (name) } } };
        tables.push(html! { h3 { (key) " " (size) } (table_under("Portability", head, html! { @for row in rows { (row) } })) });
    }
    Ok(html! {
        @if !tables.is_empty() {
            section {
                h2 { "Portability" }
                p.quiet { "How much worse each device does with another device's winner than with its own." }
                @if tables.len() > MAX_UNFOLDED {
                    details.card { summary { (tables.len()) " problems" } @for table in tables { (table) } }
                } @else { @for table in tables { (table) } }
            }
        }
    })
}

/// How a device does with another's winner. Times from the finals are compared if the configuration was a finalist
/// there, and else times from the screening.
fn cell(study: &StudyStatus, finals: &Finals, screened: &[Trial], theirs: &Config) -> Markup {
    let find =
        |trials: &[Trial], config: &Config| trials.iter().find(|trial| trial.config == *config).cloned();
    if *theirs == finals.winner.config {
        return html! { span.quiet { "its own" } };
    }
    let (other, own) = match find(&finals.others, theirs) {
        Some(finalist) => (Some(finalist), None),
        None => (find(screened, theirs), find(screened, &finals.winner.config)),
    };
    let own = own.and_then(|own| study.cost(&own)).or(study.cost(&finals.winner));
    if let Some(failure) = other.as_ref().and_then(|other| other.outcome.failure()) {
        return badge(Mood::Bad, failure.kind);
    }
    let loss = other.and_then(|other| Some((study.cost(&other)?.median - own?.median) / own?.median.abs()));
    match loss.filter(|loss| loss.is_finite()) {
        None => html! { span.quiet { "not measured" } },
        Some(loss) if loss > NOTABLE => badge(Mood::Doubtful, format!("{:+.0}%", 100.0 * loss)),
        Some(loss) => html! { (format!("{:+.1}%", 100.0 * loss)) },
    }
}
