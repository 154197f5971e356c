//! Figures that a user derives from a measurement, such as GFLOP/s.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Value;
use crate::device::Attributes;
use crate::expr::{Expr, Scope};
use crate::problem::ProblemSize;
use crate::space::{Config, Parameter};
use crate::trial::Outcome;

/// What a metric reads besides the parameters: the time in milliseconds.
pub(crate) const MEASURED: [&str; 1] = ["time"];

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
    /// `None` where it cannot be computed.
    pub fn value(&self, setting: Setting<'_>, config: &Config, outcome: &Outcome) -> Option<f64> {
        let names = MEASURED.into_iter().chain(setting.parameters.iter().map(String::as_str));
        let parameters = &names.map(Parameter::named).collect::<Vec<_>>();
        let values = [&[Value::Float(outcome.time()?.0)], &config.0[..]].concat();
        let scope = Scope { parameters, size: setting.size, device: setting.device };
        self.formula.evaluate(scope, &values).ok()?.to_float().ok()
    }
}
