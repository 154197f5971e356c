//! Figures that a user derives from a measurement, such as GFLOP/s.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::counters::{self, Counters};
use crate::device::Attributes;
use crate::expr::{Expr, Scope};
use crate::problem::{Problem, ProblemSize};
use crate::space::{Config, Parameter};
use crate::trial::{Outcome, Timing};
use crate::{Invalid, Value, unknown};

/// What a metric reads besides the parameters: the milliseconds and the joules of one launch.
pub(crate) const MEASURED: [&str; 2] = ["time", "energy"];
/// In a formula, a hardware counter is a parameter whose name has this in front. No real parameter's name has a space.
const COUNTER_PREFIX: &str = "counter ";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metric {
    pub name: String,
    #[schema(value_type = Object)]
    pub formula: Expr,
}

/// The study that a metric is computed for.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub parameters: &'a [String],
    pub size: ProblemSize,
    pub device: &'a Attributes,
}

impl Metric {
    /// The metric whose value is that of a hardware counter.
    pub fn of_counter(name: &str, counter: &str) -> Result<Self, Invalid> {
        counters::check_name(counter)?;
        Ok(Self { name: name.into(), formula: Expr::Parameter(format!("{COUNTER_PREFIX}{counter}")) })
    }

    /// The hardware counters that any of these metrics reads, each once.
    pub fn counters<'a>(metrics: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut names = BTreeSet::new();
        for metric in metrics {
            metric.formula.walk(&mut |node| {
                if let Expr::Parameter(name) = node {
                    names.extend(name.strip_prefix(COUNTER_PREFIX).map(String::from));
                }
            });
        }
        names.into_iter().collect()
    }

    /// `None` where it cannot be computed.
    pub fn value(&self, setting: Setting<'_>, config: &Config, outcome: &Outcome) -> Option<f64> {
        let timing = outcome.timing()?;
        self.values(setting, config, &timing.counters, [(timing.median().0, timing.energy())])?.pop()
    }

    /// A value for each time and energy in `measured`.
    fn values(
        &self,
        setting: Setting<'_>,
        config: &Config,
        counters: &Counters,
        measured: impl IntoIterator<Item = (f64, Option<f64>)>,
    ) -> Option<Vec<f64>> {
        let counter_names =
            Vec::from_iter(counters.values.keys().map(|name| format!("{COUNTER_PREFIX}{name}")));
        let counter_values = Vec::from_iter(counters.values.values().copied().map(Value::Float));
        let names =
            MEASURED.into_iter().chain(setting.parameters.iter().chain(&counter_names).map(String::as_str));
        let parameters = &names.map(Parameter::named).collect::<Vec<_>>();
        let formula =
            self.formula.bind(Scope { parameters, size: setting.size, device: setting.device }).ok()?;
        let value = |(time, energy): (f64, Option<f64>)| {
            // No arithmetic takes text, so a formula that needs the energy has no value without it.
            let measured = [Value::Float(time), energy.map_or("".into(), Value::Float)];
            formula
                .evaluate(&[&measured, &config.0[..], &counter_values[..]].concat())
                .ok()?
                .to_float()
                .ok()
                .filter(|value| value.is_finite())
        };
        measured.into_iter().map(value).collect()
    }

    pub fn needs_energy(&self) -> bool {
        !self.formula.reads(&[Parameter::named("energy")]).is_empty()
    }
}

/// What the winner is best at, if not time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Objective {
    pub metric: Metric,
    pub maximize: bool,
}

impl Objective {
    /// `energy`, or one of the problem's metrics. The lowest `time` is no objective of its own.
    pub fn named(problem: &Problem, name: &str, maximize: bool) -> Result<Option<Self>, Invalid> {
        let measured = MEASURED.map(|own| Metric { name: own.into(), formula: Expr::Parameter(own.into()) });
        let all = || measured.iter().chain(&problem.metrics);
        let metric = all()
            .find(|own| own.name == name)
            .ok_or_else(|| unknown("metric", name, all().map(|own| &own.name)))?;
        if ["config", "problem_size", "environment", "verified", "simulated"].contains(&name) {
            return Err(Invalid(format!("a wisdom record has a field `{name}` already; rename the metric")));
        }
        Ok((maximize || name != "time").then(|| Self { metric: metric.clone(), maximize }))
    }

    /// What a wisdom file calls it. Kernel Launcher prefers low values, so one to maximize is negated.
    pub fn label(objective: Option<&Self>) -> String {
        objective.map_or("time".into(), |own| {
            format!("{}{}", if own.maximize { "-" } else { "" }, own.metric.name)
        })
    }

    /// A value for each sample, of which lower is better. There are none if it cannot be computed.
    pub fn costs(
        objective: Option<&Self>,
        setting: Setting<'_>,
        config: &Config,
        timing: &Timing,
    ) -> Vec<f64> {
        let times = timing.samples_ms.iter().map(|time| time.0);
        let Some(Self { metric, maximize }) = objective else { return times.collect() };
        let values = if metric.needs_energy() {
            metric.values(
                setting,
                config,
                &timing.counters,
                timing.energy_j.iter().map(|&energy| (timing.median().0, Some(energy))),
            )
        } else {
            metric.values(setting, config, &timing.counters, times.map(|time| (time, None)))
        };
        values.into_iter().flatten().map(|value| if *maximize { -value } else { value }).collect()
    }
}
