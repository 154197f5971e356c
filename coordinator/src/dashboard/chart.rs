//! Charts as inline SVG, drawn by `plotters`, which escapes their text.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

// The style sheet matches these colours by their values, to replace them in dark mode.
const INK: RGBColor = RGBColor(0x56, 0x60, 0x70);
const GRID: RGBColor = RGBColor(0xE0, 0xE4, 0xEA);
const MAIN: RGBColor = RGBColor(0x1D, 0x63, 0xC9);
const ACCENT: RGBColor = RGBColor(0xB4, 0x53, 0x09);

/// Values that span more than this factor would leave the low ones in a heap on a linear axis.
const LOGARITHMIC_RATIO: f64 = 12.0;

pub(super) type Point = (f64, f64);

#[derive(Clone)]
pub(super) struct Axis {
    title: String,
    ends: [f64; 2],
    is_log: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis that spans these values. It is logarithmic if they are positive and far apart.
    pub(super) fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::spanning(title, values, LOGARITHMIC_RATIO)
    }

    /// Like [`Axis::around`], but logarithmic however close the values are.
    pub(super) fn logarithmic_around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::spanning(title, values, 1.0)
    }

    /// It is logarithmic if the values are positive, and the highest is over `ratio` times the lowest.
    fn spanning(title: &str, values: impl IntoIterator<Item = f64>, ratio: f64) -> Self {
        let values = values.into_iter().filter(|value| value.abs() < 1e100);
        let [low, high] = values
            .map(|value| [value; 2])
            .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
            .unwrap_or([0.0, 1.0]);
        if low > 1e-100 && high > ratio * low {
            let margin = (high / low).powf(0.04);
            return Self::logarithmic(title, [low / margin, high * margin]);
        }
        let margin = Some((0.06 * (high - low)).max(1e-3 * high.abs()))
            .filter(|margin| *margin > 1e-100)
            .unwrap_or(1.0);
        Self::linear(title, [if low >= 0.0 { (low - margin).max(0.0) } else { low - margin }, high + margin])
    }

    /// An axis for counts, from 0, with ticks at whole numbers.
    pub(super) fn count(title: &str, most: f64) -> Self {
        let mut axis = Self::linear(title, [0.0, most.max(1.0)]);
        axis.ticks.retain(|(at, _)| at.fract() == 0.0);
        axis
    }

    /// For times in milliseconds. Short ones are labelled in microseconds.
    pub(super) fn of_times(values: impl IntoIterator<Item = f64>) -> Self {
        let mut axis = Self::around("time (ms)", values);
        if axis.ends[1] < 1.0 {
            axis.title = axis.title.replace("(ms)", "(µs)");
            axis.ticks.iter_mut().for_each(|(at, text)| *text = tick(1e3 * *at).1);
        }
        axis
    }

    /// An axis of names, which stand at 0, 1 and so on. At most `room` of them are written.
    pub(super) fn named(names: &[String], room: usize) -> Self {
        let ticks = names.iter().enumerate().step_by(names.len().div_ceil(room.max(1)).max(1));
        let ticks = ticks.map(|(at, name)| (at as f64, name.clone())).collect();
        Self { title: String::new(), ends: [-0.5, names.len().max(1) as f64 - 0.5], is_log: false, ticks }
    }

    fn linear(title: &str, ends: [f64; 2]) -> Self {
        let ticks = RangedCoordf64::from(ends[0]..ends[1]).key_points(6).into_iter().map(tick).collect();
        Self { title: title.into(), ends, is_log: false, ticks }
    }

    fn logarithmic(title: &str, ends: [f64; 2]) -> Self {
        let [first, last] = ends.map(|end| end.log10().floor() as i32);
        let steps: &[f64] = if ends[1] < 400.0 * ends[0] { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = (first..=last).step_by(1 + (last - first) as usize / 8);
        let values = decades.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let ticks = values.filter(|value| (ends[0]..=ends[1]).contains(value)).map(tick).collect();
        Self { title: format!("{title}, log scale"), ends, is_log: true, ticks }
    }

    /// Where a value lies on the axis, from 0 at its start to 1 at its end.
    pub(super) fn share(&self, value: f64) -> f64 {
        let [low, high] = self.ends;
        let share =
            if self.is_log { (value / low).ln() / (high / low).ln() } else { (value - low) / (high - low) };
        share.clamp(0.0, 1.0)
    }

    pub(super) fn at(&self, share: f64) -> f64 {
        let [low, high] = self.ends;
        if self.is_log { low * (high / low).powf(share) } else { low + share * (high - low) }
    }
}

/// A tick and its label. The label is written in single precision, which drops the digits that rounding has added.
fn tick(value: f64) -> (f64, String) {
    let is_extreme = value != 0.0 && !(1e-5..1e7).contains(&value.abs());
    (value, if is_extreme { format!("{:e}", value as f32) } else { (value as f32 + 0.0).to_string() })
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|(at, _)| *at).collect()
    }

    fn range(&self) -> Range<f64> {
        self.ends[0]..self.ends[1]
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(at, _)| at == value).map(|(_, text)| text.clone()).unwrap_or_default()
    }
}

/// Series differ in shape as well as in colour.
pub(super) enum Mark {
    Line(Vec<Point>),
    Dots(Vec<Point>),
    Triangles(Vec<Point>),
    /// Rectangles, each given by two opposite corners.
    Bars(Vec<[Point; 2]>),
    /// A dashed line, and a label at its second end.
    Rule([Point; 2], &'static str),
    /// Texts that appear where the pointer rests.
    Tips(Vec<(Point, String)>),
}

pub(super) struct Chart {
    pub x: Axis,
    pub y: Axis,
    /// The width and the height, in the pixels of its text.
    pub size: (u32, u32),
    pub marks: Vec<Mark>,
}

impl Chart {
    /// The caption also stands in for the picture, for those who cannot see it.
    pub(super) fn figure(&self, title: &str, caption: &str) -> Markup {
        let mut svg = String::new();
        let drawn = self.draw(&mut svg);
        html! {
            figure.card {
                figcaption { b { (title) } " " span.quiet { (caption) } }
                @match drawn {
                    Ok(tips) => div role="img" aria-label={ (title) ". " (caption) } {
                        (PreEscaped(svg.trim_end().trim_end_matches("</svg>"))) (tips) (PreEscaped("</svg>"))
                    },
                    Err(error) => p.notice { "It cannot be drawn: " (error) },
                }
            }
        }
    }

    /// Returns the tips, for which `plotters` has no element.
    fn draw(&self, svg: &mut String) -> anyhow::Result<Markup> {
        let Self { x, y, size, marks } = self;
        let area = SVGBackend::with_string(svg, *size).into_drawing_area();
        let (font, widest) =
            (("sans-serif", 16).into_font().color(&INK), y.ticks.iter().map(|(_, text)| text.len()).max());
        let room = |axis: &Axis| if axis.title.is_empty() { 0 } else { 20 };
        let mut chart = ChartBuilder::on(&area)
            .margin_top(12)
            .margin_right(22)
            .x_label_area_size(24 + room(x))
            .y_label_area_size(14 + 8 * widest.unwrap_or(0) as u32 + room(y))
            .build_cartesian_2d(x.clone(), y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.light_line_style(TRANSPARENT).bold_line_style(GRID).axis_style(INK).label_style(font.clone());
        mesh.x_desc(&x.title).y_desc(&y.title).draw()?;
        let mut tips = Vec::new();
        for mark in marks {
            match mark {
                Mark::Line(points) => {
                    chart.draw_series([PathElement::new(points.clone(), MAIN.stroke_width(2))])
                }
                Mark::Dots(points) => {
                    chart.draw_series(points.iter().map(|&at| Circle::new(at, 4, MAIN.filled())))
                }
                Mark::Triangles(points) => {
                    chart.draw_series(points.iter().map(|&at| TriangleMarker::new(at, 6, ACCENT.filled())))
                }
                Mark::Bars(bars) => {
                    chart.draw_series(bars.iter().map(|&bar| Rectangle::new(bar, MAIN.mix(0.6).filled())))
                }
                Mark::Tips(all) => {
                    tips.extend(all.iter().map(|(at, text)| (chart.backend_coord(at), text)));
                    continue;
                }
                Mark::Rule(ends @ [_, end], label) => {
                    let (side, shift) =
                        if x.share(end.0) > 0.8 { (HPos::Right, -5) } else { (HPos::Left, 5) };
                    let text =
                        Text::new(*label, (shift, -2), font.color(&ACCENT).pos(Pos::new(side, VPos::Bottom)));
                    chart.draw_series([EmptyElement::at(*end) + text])?;
                    chart.draw_series([DashedPathElement::new(*ends, 5, 4, ACCENT.stroke_width(2))])
                }
            }?;
        }
        area.present()?;
        Ok(html! { @for ((x, y), text) in tips { circle.tip cx=(x) cy=(y) r="7" { title { (text) } } } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_give_a_chart() {
        let odd = [0.0, 1e-300, 1e-9, 1.0, 1.0 + 1e-15, -3.0, 1e99, 1e300, f64::INFINITY, f64::NAN];
        for (a, b) in odd.into_iter().flat_map(|a| odd.map(|b| (a, b))) {
            let axis = Axis::around("time", [a, b]);
            assert!((1..12).contains(&axis.ticks.len()), "{a} {b}: {:?}", axis.ticks);
            let marks = vec![Mark::Dots(vec![(a, b)]), Mark::Rule([(a, a), (b, b)], "rule")];
            Chart { x: axis.clone(), y: axis, size: (300, 200), marks }
                .draw(&mut String::new())
                .expect("a chart");
        }
    }
}
