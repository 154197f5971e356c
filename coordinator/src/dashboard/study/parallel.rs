//! A parallel-coordinates plot: each trial is a line through its parameters' values to its time.

use maud::{Markup, html};

use super::super::chart::Axis;
use super::View;

/// The best trials are all drawn, and stand out.
const BEST_LINES: usize = 10;
/// Of the others, this many are drawn at even steps through the ranking. More would only cover each other.
const OTHER_LINES: usize = 90;
/// An axis names at most this many of its values.
const MAX_LABELS: usize = 8;
const MAX_LABEL_CHARS: usize = 14;
// The layout, in the pixels of its text.
const HEIGHT: f64 = 240.0;
const AXIS_SPACING: f64 = 130.0;
const MIN_WIDTH: f64 = 900.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 12.0;
const SIDE: f64 = 70.0;

/// An axis with its labels, each at a share of its height.
struct Scale {
    title: String,
    labels: Vec<(f64, String)>,
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_LABEL_CHARS).collect()
}

impl View {
    pub(super) fn parallel_coordinates(&self) -> Markup {
        let rows = self.trials.rows.iter().enumerate();
        let mut ranked: Vec<(usize, f64)> =
            rows.filter_map(|(row, trial)| Some((row, trial.cost?))).collect();
        ranked.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        let columns = self.study.parameters.iter().zip(&self.trials.columns);
        let varying: Vec<_> = columns.filter(|(_, column)| column.values.len() > 1).collect();
        let (Some(&(_, lowest)), Some(&(_, highest)), true) =
            (ranked.first(), ranked.last(), varying.len() > 1)
        else {
            return html! {};
        };
        let costs = Axis::around("", [lowest, highest]);
        let mut scales = Vec::new();
        for (name, column) in &varying {
            let last = (column.values.len() - 1) as f64;
            let named = column.values.iter().enumerate().step_by(column.values.len().div_ceil(MAX_LABELS));
            let labels = named.map(|(at, value)| (at as f64 / last, value.to_string())).collect();
            scales.push(Scale { title: name.to_string(), labels });
        }
        let labels = [lowest, highest].map(|cost| (costs.share(cost), self.with_unit(cost))).into();
        let title =
            self.study.objective.as_ref().map_or("time".into(), |objective| objective.metric.name.clone());
        scales.push(Scale { title, labels });

        let width = (2.0 * SIDE + AXIS_SPACING * varying.len() as f64).max(MIN_WIDTH);
        let x = |axis: usize| (SIDE + (width - 2.0 * SIDE) * axis as f64 / varying.len() as f64).round();
        let y = |share: f64| (HEIGHT - BOTTOM - share * (HEIGHT - TOP - BOTTOM)).round();
        let line = |&(row, cost): &(usize, f64), class: &str| {
            let values = varying
                .iter()
                .map(|(_, column)| f64::from(column.codes[row]) / (column.values.len() - 1) as f64);
            let shares = values.chain([costs.share(cost)]);
            let points: Vec<_> =
                shares.enumerate().map(|(axis, share)| format!("{},{}", x(axis), y(share))).collect();
            let described = self.trials.config(row).describe(&self.study.parameters);
            html! { polyline class=(class) points=(points.join(" ")) { title { (self.with_unit(cost)) ": " (described) } } }
        };
        let (best, others) = ranked.split_at(BEST_LINES.min(ranked.len().div_ceil(5)));
        let caption = format!("the best {} stand out; point at a line for its values", best.len());
        html! {
            figure.card.parallel {
                figcaption { b { "Parameters together" } " " span.quiet { (caption) } }
                svg role="img" aria-label={ "Parallel coordinates: " (caption) } viewBox={ "0 0 " (width) " " (HEIGHT) } {
                    @for trial in others.iter().step_by(others.len().div_ceil(OTHER_LINES).max(1)) { (line(trial, "other")) }
                    @for trial in best.iter().rev() { (line(trial, "best")) }
                    @for (axis, Scale { title, labels }) in scales.iter().enumerate() {
                        line x1=(x(axis)) x2=(x(axis)) y1=(y(0.0)) y2=(y(1.0)) {}
                        text.name x=(x(axis)) y="14" { (shortened(title)) }
                        @for (share, label) in labels { text x=(x(axis) + 5.0) y=(y(*share) + 4.0) { (shortened(label)) } }
                    }
                }
            }
        }
    }
}
