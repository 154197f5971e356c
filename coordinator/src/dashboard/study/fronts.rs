//! The trade-offs of a study: time against energy, and time against error.

use maud::{Markup, html};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Millis;

use super::super::chart::{Axis, Chart, Mark};
use super::super::widgets::{self, config, figure, table};
use super::View;
use super::charts::{MAX_POINTS, SIZE};
use super::data::Row;

/// What is traded against time.
struct Cost {
    name: &'static str,
    axis: &'static str,
    column: &'static str,
    of_row: fn(&Row) -> Option<f64>,
    show: fn(f64) -> String,
}

const ENERGY: Cost = Cost {
    name: "energy",
    axis: "energy (J)",
    column: "#Energy",
    of_row: |row| row.energy,
    show: |joules| format!("{} J", figure(joules)),
};
const ERROR: Cost = Cost {
    name: "error",
    axis: "error",
    column: "#Error",
    of_row: |row| row.output_error,
    show: |error| format!("{error:.3e}"),
};

impl View {
    pub(super) fn fronts(&self) -> Markup {
        let tally = &self.study.tally;
        let of_energy =
            Vec::from_iter(tally.front.iter().map(|point| (point.time_ms.0, point.energy_j, &point.config)));
        let of_error = Vec::from_iter(
            tally.error_front.iter().map(|point| (point.time_ms.0, point.output_error, &point.config)),
        );
        html! { (self.front(&ENERGY, &of_energy)) (self.front(&ERROR, &of_error)) }
    }

    /// Each of `points` is a time, a cost and their configuration.
    fn front(&self, cost: &Cost, points: &[(f64, f64, &Config)]) -> Markup {
        if points.is_empty() {
            return html! {};
        }
        let front: Vec<_> = points.iter().map(|&(time, value, _)| (time, value)).collect();
        let all: Vec<_> =
            self.trials.rows.iter().filter_map(|row| row.time.zip((cost.of_row)(row))).collect();
        let some: Vec<_> = all.iter().step_by(all.len().div_ceil(MAX_POINTS).max(1)).copied().collect();
        let chart = Chart {
            x: Axis::of_times(some.iter().chain(&front).map(|point| point.0)),
            y: Axis::around(cost.axis, some.iter().chain(&front).map(|point| point.1)),
            size: SIZE,
            marks: vec![Mark::Dots(some), Mark::Line(front.clone()), Mark::Triangles(front)],
        };
        html! {
            section {
                h2 { "Time and " (cost.name) }
                div.charts {
                    (chart.figure("The front", "triangles are the trials that none beats in both"))
                    (table("The front", &["#Time", cost.column, "Configuration"], html! {
                        @for &(time, value, values) in points {
                            tr {
                                td.n { (widgets::time(Millis(time))) }
                                td.n { ((cost.show)(value)) }
                                td.wide { (config(&self.study.parameters, values)) }
                            }
                        }
                    }))
                }
            }
        }
    }
}
