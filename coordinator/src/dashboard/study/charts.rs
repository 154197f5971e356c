//! The charts of a study.

use maud::{Markup, html};
use tunefleet_shared::trial::Millis;

use super::super::chart::{Axis, Chart, Mark};
use super::super::widgets;
use super::{View, effects};

pub(super) const SIZE: (u32, u32) = (440, 240);
const BINS: usize = 48;
/// The most points in a chart. More would only cover each other.
pub(super) const MAX_POINTS: usize = 400;
/// The most characters of a name along an axis.
const MAX_CHARS: usize = 16;

impl View {
    pub(super) fn search_charts(&self) -> Markup {
        html! { @if self.trials.rows.iter().any(|row| row.cost.is_some()) { div.charts { (self.progress()) (self.distribution()) } } }
    }

    fn progress(&self) -> Markup {
        let (mut gains, mut best) = (Vec::new(), f64::INFINITY);
        for (number, cost) in
            self.trials.rows.iter().zip(1..).filter_map(|(row, number)| Some((number, row.cost?)))
        {
            if cost < best {
                gains.push((f64::from(number), self.shown(cost)));
                best = cost;
            }
        }
        let (end, last) = (self.trials.rows.len() as f64, gains.last().copied().unwrap_or_default());
        let kept: Vec<_> =
            gains.iter().step_by(gains.len().div_ceil(MAX_POINTS).max(1)).chain([&last]).collect();
        let steps =
            kept.windows(2).flat_map(|pair| [*pair[0], (pair[1].0, pair[0].1)]).chain([last, (end, last.1)]);
        let tips = kept.iter().map(|&&point| {
            (point, format!("evaluation {}: {}", point.0, self.with_unit(self.shown(point.1))))
        });
        let default = self.default_time().filter(|_| self.study.objective.is_none());
        let rule = default.map(|time| Mark::Rule([(0.0, time), (end, time)], "default"));
        let chart = Chart {
            x: Axis::count("evaluations", end),
            y: self.cost_axis(gains.iter().map(|gain| gain.1).chain(default)),
            size: SIZE,
            marks: [Mark::Line(steps.collect()), Mark::Tips(tips.collect())]
                .into_iter()
                .chain(rule)
                .collect(),
        };
        chart.figure("Best so far", &format!("{} from evaluation {} of {end}", self.with_unit(best), last.0))
    }

    fn distribution(&self) -> Markup {
        let times = || self.trials.rows.iter().filter_map(|row| row.time);
        let winner = self.study.finals().and_then(|finals| finals.winner.outcome.time()).map(|time| time.0);
        let (default, mut counts) = (self.default_time(), [0.0; BINS]);
        let x = Axis::of_times(times().chain(default).chain(winner));
        times().for_each(|time| counts[((x.share(time) * BINS as f64) as usize).min(BINS - 1)] += 1.0);
        let edge = |bin: f64| x.at(bin / BINS as f64);
        let bars = counts.iter().zip(0..).filter(|(count, _)| **count > 0.0);
        let bars: Vec<_> = bars
            .map(|(&count, bin)| [(edge(f64::from(bin) + 0.1), 0.0), (edge(f64::from(bin) + 0.9), count)])
            .collect();
        let tips = bars.iter().map(|&[(from, _), (to, count)]| {
            ((to, count), format!("{count} near {}", widgets::time(Millis(from.midpoint(to)))))
        });
        let top = counts.into_iter().fold(0.0, f64::max);
        // The two lines end at different heights, so that their labels stay apart.
        let rules = [(winner, 1.2, "winner"), (default, 1.05, "default")].map(|(time, height, label)| {
            time.map(|time| Mark::Rule([(time, 0.0), (time, top * height)], label))
        });
        let marks = [Mark::Tips(tips.collect()), Mark::Bars(bars)]
            .into_iter()
            .chain(rules.into_iter().flatten())
            .collect();
        let caption = match default {
            Some(default) => format!(
                "{} of {} beat the default",
                times().filter(|time| *time < default).count(),
                times().count()
            ),
            None => format!("{} configurations", times().count()),
        };
        Chart { x, y: Axis::count("configurations", top * 1.3), size: SIZE, marks }.figure("Times", &caption)
    }

    pub(super) fn parameters(&self) -> Markup {
        let effects = effects::of(&self.trials);
        let costs =
            effects.iter().flat_map(|effect| &effect.levels).flat_map(|level| [level.best, level.median]);
        let y = self.cost_axis(costs.map(|cost| self.shown(cost)));
        let chart = |levels: &[effects::Level]| {
            let names: Vec<String> =
                levels.iter().map(|level| level.name.chars().take(MAX_CHARS).collect()).collect();
            let widest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
            let points = |cost: fn(&effects::Level) -> f64| {
                levels.iter().zip(0..).map(|(level, at)| (f64::from(at), self.shown(cost(level)))).collect()
            };
            let tips = levels.iter().zip(0..).flat_map(|(level, at)| {
                let tip = |(which, cost)| {
                    (
                        (f64::from(at), self.shown(cost)),
                        format!("{}: {which} {}", level.name, self.with_unit(cost)),
                    )
                };
                [("best", level.best), ("median", level.median)].map(tip)
            });
            let marks = vec![
                Mark::Triangles(points(|level| level.median)),
                Mark::Dots(points(|level| level.best)),
                Mark::Tips(tips.collect()),
            ];
            Chart { x: Axis::named(&names, 36 / (widest + 2)), y: y.clone(), size: (340, 170), marks }
        };
        html! {
            @if !effects.is_empty() {
                section {
                    h2 { "Parameters" }
                    p.quiet {
                        "For each value, the " span.dot { "best" } " and the " span.triangle { "median" } " trial. "
                        "Importance is the share of the variation in rank that a parameter explains alone."
                        @if self.study.coverage() < 1.0 { " It describes the trials made, which may not be a fair sample of the space." }
                    }
                    div.charts.small {
                        @for effect in &effects {
                            (chart(&effect.levels).figure(&self.study.parameters[effect.parameter], &format!("importance {:.0}%", 100.0 * effect.importance)))
                        }
                    }
                }
            }
        }
    }
}
