//! The finalists, with their intervals.

use maud::{Markup, html};
use tunefleet_shared::Estimate;
use tunefleet_shared::trial::Trial;

use super::super::chart::{Axis, Chart, Mark};
use super::super::widgets::{Mood, badge, settings, table};
use super::View;

impl View {
    pub(super) fn finals(&self) -> Markup {
        let Some(finals) = self.study.finals() else { return html! {} };
        let mut field: Vec<_> = finals.others.iter().map(|trial| (trial, self.study.cost(trial))).collect();
        let median = |cost: &Option<Estimate>| cost.map_or(f64::INFINITY, |cost| cost.median);
        field.sort_by(|a, b| median(&a.1).total_cmp(&median(&b.1)));
        field.insert(0, (&finals.winner, self.study.cost(&finals.winner)));
        let differences = |trial: &Trial| {
            let values = self.study.parameters.iter().zip(trial.config.0.iter().zip(&finals.winner.config.0));
            settings(values.filter(|(_, (own, winners))| own != winners).map(|(name, (own, _))| (name, own)))
        };
        html! {
            section {
                h2 { "Finals" }
                p.quiet { "The best few and the default, measured in turns on one device." }
                div.charts.aside { (self.intervals(&field))
                (table("Finals", &["#Place", "#Median", "#95% interval", "#Samples", "Differs from the winner in"], html! {
                    @for (at, (trial, cost)) in field.iter().enumerate() {
                        tr {
                            td.n { (at + 1) }
                            @if let Some(cost) = cost {
                                @let [a, b] = cost.interval;
                                @let [low, high] = if self.shown(a) < self.shown(b) { [a, b] } else { [b, a] };
                                td.n { (self.with_unit(cost.median)) } td.n { (self.with_unit(low)) " to " (self.with_unit(high)) } td.n { (cost.count) }
                            } @else {
                                td.n colspan="3" { (badge(Mood::Bad, trial.outcome.failure().map_or("no value".into(), |own| own.kind.to_string()))) }
                            }
                            td.wide {
                                @if at == 0 { (badge(Mood::Good, "winner")) " " }
                                @if Some(&trial.config) == self.default.as_ref() { (badge(Mood::Idle, "default")) " " }
                                (differences(trial))
                            }
                        }
                    }
                })) }
            }
        }
    }

    /// Draws the finalists' intervals. One that is far behind is left out, since it would leave no room to tell the
    /// others apart.
    fn intervals(&self, field: &[(&Trial, Option<Estimate>)]) -> Markup {
        let Some(best) = field[0].1.map(|cost| cost.median) else { return html! {} };
        let places = field.iter().zip(1..).filter_map(|((_, cost), place)| Some((place, (*cost)?)));
        let close: Vec<(u32, Estimate)> =
            places.filter(|(_, cost)| cost.median - best <= 0.25 * best.abs()).collect();
        let at = |position: usize, cost: f64| (position as f64, self.shown(cost));
        let lines = close
            .iter()
            .enumerate()
            .map(|(n, (_, cost))| Mark::Line(cost.interval.map(|end| at(n, end)).into()));
        let medians: Vec<_> = close.iter().enumerate().map(|(n, (_, cost))| at(n, cost.median)).collect();
        let tips = close
            .iter()
            .zip(&medians)
            .map(|((place, cost), &at)| (at, format!("place {place}: {}", self.with_unit(cost.median))));
        let (winner, others) = medians.split_at(medians.len().min(1));
        let chart = Chart {
            x: Axis::named(&Vec::from_iter(close.iter().map(|(place, _)| place.to_string())), 16),
            y: self.cost_axis(close.iter().flat_map(|(_, cost)| cost.interval).map(|end| self.shown(end))),
            size: super::charts::SIZE,
            marks: lines
                .chain([
                    Mark::Dots(others.into()),
                    Mark::Triangles(winner.into()),
                    Mark::Tips(tips.collect()),
                ])
                .collect(),
        };
        chart.figure("Medians and intervals", "by place, within 25% of the winner (the triangle)")
    }
}
