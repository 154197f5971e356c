//! The table of trials: filtered, sorted, paged, and as CSV.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tunefleet_shared::Value;
use tunefleet_shared::recording::table::text_cell;
use tunefleet_shared::trial::{Millis, Outcome, Timing, Trial};

use super::super::widgets::{self, Mood, Paging, badge, figure, table_under};
use super::View;
use super::data::Row;

const PAGE: usize = 25;
const IN_REPORT: usize = 200;
/// A parameter with more values is filtered by typing one.
const MAX_CHOICES: usize = 200;

/// The page's query: `p0` and so on for the parameters, `status`, `sort` with a column's key, and `page`.
pub(super) type Asked = BTreeMap<String, String>;

fn status(row: &Row) -> String {
    row.failure.map_or("ok".into(), |kind| kind.to_string())
}

fn get<'a>(asked: &'a Asked, name: &str) -> &'a str {
    asked.get(name).map_or("", String::as_str)
}

/// The same query with these changes, from its first page.
fn changed(asked: &Asked, name: &str, value: &str) -> String {
    let kept = asked
        .iter()
        .map(|(own, value)| (own.as_str(), value.as_str()))
        .filter(|(own, _)| ![name, "page"].contains(own));
    widgets::query(kept.chain([(name, value)]))
}

impl View {
    /// The key and heading of each column, before those of the metrics.
    fn headings(&self) -> Vec<(String, &str)> {
        let energy = (!self.study.tally.front.is_empty()).then_some(("energy", "Energy (J)"));
        let time = if self.is_short() { "Time (µs)" } else { "Time (ms)" };
        let fixed = [("number", "Trial"), ("status", "Status"), ("time", time)].into_iter().chain(energy);
        let parameters =
            self.study.parameters.iter().enumerate().map(|(at, name)| (format!("p{at}"), name.as_str()));
        let metrics =
            self.study.metrics.iter().enumerate().map(|(at, own)| (format!("m{at}"), own.name.as_str()));
        fixed.map(|(key, heading)| (key.to_owned(), heading)).chain(metrics).chain(parameters).collect()
    }

    /// Whether its times read better in microseconds.
    fn is_short(&self) -> bool {
        self.study.tally.best.as_ref().is_some_and(|best| best.time_ms.0 < 1.0)
    }

    fn metrics(&self, at: usize) -> Vec<Option<f64>> {
        let Row { time: Some(time), energy, ref counters, .. } = self.trials.rows[at] else {
            return vec![None; self.study.metrics.len()];
        };
        let mut timing =
            Timing { samples_ms: vec![Millis(time)], energy_j: Vec::from_iter(energy), ..Timing::default() };
        let counted = self.trials.counters.iter().zip(counters);
        timing.counters.values.extend(counted.filter_map(|(name, value)| Some((name.clone(), (*value)?))));
        let trial = Trial { config: self.trials.config(at), outcome: Outcome::Ok(timing) };
        self.study.metrics_of(&trial).map(|(_, value)| value).collect()
    }

    /// The rows that pass the filters, the best first unless another order is asked for.
    fn select(&self, asked: &Asked) -> Vec<usize> {
        let (rows, columns) = (&self.trials.rows, &self.trials.columns);
        let mut selected: Vec<usize> = (0..rows.len()).collect();
        for (column, wanted) in
            columns.iter().zip(0..).map(|(column, at)| (column, get(asked, &format!("p{at}"))))
        {
            if !wanted.is_empty() {
                let fits: Vec<bool> =
                    column.values.iter().map(|value| value.to_string().trim() == wanted.trim()).collect();
                selected.retain(|&row| fits[column.codes[row] as usize]);
            }
        }
        if let wanted @ [_, ..] = get(asked, "status").as_bytes() {
            selected.retain(|&row| status(&rows[row]).as_bytes() == wanted);
        }
        let (key, sign) =
            get(asked, "sort").strip_prefix('-').map_or((get(asked, "sort"), 1.0), |key| (key, -1.0));
        let position = |letter: char| key.strip_prefix(letter)?.parse::<usize>().ok();
        let (parameter, metric) = (position('p').and_then(|at| columns.get(at)), position('m'));
        let value = |row: usize| match (key, parameter, metric) {
            (_, Some(column), _) => Some(column.codes[row].into()),
            (_, _, Some(metric)) => *self.metrics(row).get(metric)?,
            ("number", ..) => Some(row as f64),
            ("status", ..) => Some(rows[row].failure.map_or(-1.0, |kind| f64::from(kind as u8))),
            ("energy", ..) => rows[row].energy,
            ("time", ..) => rows[row].time,
            _ => rows[row].cost,
        };
        let or_last = |value: Option<f64>| value.unwrap_or(f64::INFINITY);
        let mut keyed: Vec<_> =
            selected.into_iter().map(|row| (or_last(value(row).map(|own| sign * own)), row)).collect();
        keyed.sort_by(|a, b| {
            a.0.total_cmp(&b.0).then_with(|| or_last(rows[a.1].cost).total_cmp(&or_last(rows[b.1].cost)))
        });
        keyed.into_iter().map(|(_, row)| row).collect()
    }

    fn rows(&self, selected: &[usize]) -> Markup {
        let number = |value: Option<f64>| html! { td.n { (value.map(figure).unwrap_or_default()) } };
        html! {
            @for &at in selected {
                @let row = &self.trials.rows[at];
                tr {
                    td.n { (at + 1) }
                    td.n { (badge(if row.failure.is_some() { Mood::Bad } else { Mood::Good }, status(row))) }
                    (number(row.time.map(|ms| if self.is_short() { 1e3 * ms } else { ms })))
                    @if !self.study.tally.front.is_empty() { (number(row.energy)) }
                    @for value in self.metrics(at) { (number(value)) }
                    @for column in &self.trials.columns { td.n { (column.value(at)) } }
                }
            }
        }
    }

    pub(super) fn table(&self, asked: &Asked) -> Markup {
        let (selected, paging) =
            (self.select(asked), Paging { page: get(asked, "page").parse().unwrap_or(0) });
        let sort = Some(get(asked, "sort"))
            .filter(|sort| !sort.is_empty() || self.study.objective.is_some())
            .unwrap_or("time");
        let head = html! {
            @for (key, heading) in self.headings() {
                @let order = (sort.trim_start_matches('-') == key).then_some(if sort == key { "ascending" } else { "descending" });
                th.n scope="col" aria-sort=[order] {
                    a href={ (changed(asked, "sort", &if sort == key { format!("-{key}") } else { key })) "#trials" } { (heading) }
                }
            }
        };
        html! {
            section #trials {
                h2 { "Trials" }
                (self.filters(asked))
                p.row {
                    span #matches { (selected.len()) " of " (self.trials.rows.len()) " trials" }
                    a href={ "/ui/studies/" (self.study.id) "/trials.csv" (changed(asked, "page", "")) } { "Download them as CSV" }
                }
                @if !selected.is_empty() { (table_under("Trials", head, self.rows(&selected[paging.range(PAGE, selected.len())]))) }
                (paging.links_to(PAGE, selected.len(), |page| changed(asked, "page", &page.to_string()) + "#trials"))
            }
        }
    }

    fn filters(&self, asked: &Asked) -> Markup {
        let field = |label: &str, name: &str, choices: Option<Vec<String>>| {
            html! {
                label {
                    (label)
                    @match choices {
                        Some(choices) => select name=(name) {
                            option value="" { "any" }
                            @for choice in choices { option value=(choice) selected[!choice.is_empty() && choice == get(asked, name)] { (choice) } }
                        },
                        None => input name=(name) value=(get(asked, name)) size="8";,
                    }
                }
            }
        };
        let statuses =
            ["ok".to_owned()].into_iter().chain(self.study.tally.failed.keys().map(ToString::to_string));
        html! {
            form.filters action="#trials" {
                (field("Status", "status", Some(statuses.collect())))
                @for (at, column) in self.trials.columns.iter().enumerate().filter(|(_, column)| column.values.len() > 1) {
                    @let choices = (column.values.len() <= MAX_CHOICES).then(|| column.values.iter().map(Value::to_string).collect());
                    (field(&self.study.parameters[at], &format!("p{at}"), choices))
                }
                input type="hidden" name="sort" value=(get(asked, "sort"));
                button { "Filter" }
            }
        }
    }

    /// The report's script sorts and filters it.
    pub(super) fn best_trials(&self) -> Markup {
        let selected = self.select(&Asked::new());
        let shown = &selected[..selected.len().min(IN_REPORT)];
        let head = html! { @for (_, heading) in self.headings() { th.n scope="col" { button.plain { (heading) } } } };
        html! {
            @if !shown.is_empty() {
                section.trials {
                    h2 { "Trials" }
                    div.filters { label { "Filter the best " (shown.len()) " of " (selected.len()) input type="search" placeholder="name=value name=value"; } }
                    (table_under("Trials", head, self.rows(shown)))
                }
            }
        }
    }

    pub(super) fn csv(&self, asked: &Asked) -> csv::Result<Vec<u8>> {
        let (mut out, study) = (csv::Writer::from_writer(Vec::new()), &self.study);
        let fixed = ["status", "time_ms", "simulated"].map(String::from);
        out.write_record(study.parameters.iter().chain(&fixed).map(|name| text_cell(name)))?;
        for at in self.select(asked) {
            let values = self.trials.config(at).0.into_iter().map(|value| match value {
                Value::Text(text) => text_cell(&text),
                number => number.to_string(),
            });
            let row = &self.trials.rows[at];
            let time = row.time.map(|time| time.to_string()).unwrap_or_default();
            out.write_record(values.chain([status(row), time, study.device.is_simulated().to_string()]))?;
        }
        out.into_inner().map_err(|error| error.into_error().into())
    }
}
