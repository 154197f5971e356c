//! What bounds the winner: its profile beside the default's, and both under the GPU's roofline.

use maud::{Markup, html};
use tunefleet_shared::profile::Roofline;

use super::super::chart::{Axis, Chart, Mark, Point};
use super::super::widgets::{figure, table};
use super::View;
use super::charts::SIZE;

/// The chart reaches this many times beyond the kernels and the roof's ridge, so that both parts of the roof show.
const MARGIN: f64 = 4.0;
/// Instructions per second are shown in these.
const BILLION: f64 = 1e9;

impl View {
    pub(super) fn profile(&self) -> Markup {
        let Some((winner, default)) = self.study.profiles() else { return html! {} };
        let rows = winner.beside(default.as_ref());
        let cell = |value: Option<String>| html! { td.n { (value.as_deref().unwrap_or("–")) } };
        html! {
            section {
                h2 { "Profile" }
                p { (winner.verdict()) }
                div.charts.aside {
                    @if let Some(of_winner) = winner.roofline {
                        (roofline(of_winner, default.and_then(|profile| profile.roofline)))
                    }
                    (table("Profile", &["Figure", "#Winner", "#Default"], html! {
                        @for (title, winners, defaults) in rows {
                            tr { td.wide { (title) } (cell(winners)) (cell(defaults)) }
                        }
                    }))
                }
            }
        }
    }
}

/// The roof rises with the bandwidth of the device's memory up to its ridge, and is flat at the peak rate of
/// instructions from there. A kernel that has not touched that memory is drawn at the right end.
fn roofline(winner: Roofline, default: Option<Roofline>) -> Markup {
    let peak = winner.peak_instructions_per_second / BILLION;
    let bandwidth = winner.peak_bytes_per_second / BILLION;
    let ridge = peak / bandwidth;
    let intensities =
        || [winner].into_iter().chain(default).filter_map(|kernel| kernel.instructions_per_byte);
    let left = intensities().fold(ridge, f64::min) / MARGIN;
    let right = intensities().fold(ridge, f64::max) * MARGIN;
    let roof = vec![(left, left * bandwidth), (ridge, peak), (right, peak)];

    let place = |kernel: Roofline| -> Point {
        (kernel.instructions_per_byte.unwrap_or(right), kernel.instructions_per_second / BILLION)
    };
    let kernels =
        Vec::from_iter([("winner", winner)].into_iter().chain(default.map(|kernel| ("default", kernel))));
    let tip = |&(name, kernel): &(&str, Roofline)| {
        let (intensity, rate) = place(kernel);
        (
            place(kernel),
            format!("{name}: {} billion a second, {} for each byte", figure(rate), figure(intensity)),
        )
    };
    let rates = kernels.iter().map(|&(_, kernel)| place(kernel).1).chain([left * bandwidth, peak]);
    let chart = Chart {
        x: Axis::logarithmic_around("instructions per byte", [left, right]),
        y: Axis::logarithmic_around("billions a second", rates),
        size: SIZE,
        marks: vec![
            Mark::Line(roof),
            Mark::Dots(default.map(place).into_iter().collect()),
            Mark::Triangles(vec![place(winner)]),
            Mark::Tips(kernels.iter().map(tip).collect()),
        ],
    };
    chart.figure(
        "Roofline",
        "warps' instructions against traffic to device memory; the triangle is the winner",
    )
}
