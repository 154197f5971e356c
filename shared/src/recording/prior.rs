//! A recording or a wisdom file as it is uploaded to steer a search.

use serde::{Deserialize, Serialize};

use super::{Recording, slot};
use crate::problem::Problem;
use crate::space::{Config, Parameter, Space};
use crate::trial::Millis;
use crate::wisdom::WisdomFile;
use crate::{Invalid, invalid};

/// The version of its stored form.
const FORMAT: u32 = 1;
/// The most results in a prior. A larger recording gives its fastest, and an even sample of the rest.
const MOST: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prior {
    format: u32,
    /// In the order of the problem's parameters. A failure has no time.
    pub results: Vec<(Config, Option<Millis>)>,
    /// Configurations that have won elsewhere, and are worth an early trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub winners: Vec<Config>,
}

impl Prior {
    /// `None` unless the recording has configurations of this space. It may have further parameters, and
    /// lack those that have a single value.
    pub fn of(recording: &Recording, space: &Space) -> Option<Self> {
        let names = Vec::from_iter(recording.parameters.iter().map(|parameter| parameter.name.clone()));
        let row = |(point, outcome): (&crate::space::Point, &crate::trial::Outcome)| {
            let value = |parameter: &Parameter| {
                let Some(column) = slot(&names, &parameter.name) else {
                    return (parameter.values.len() == 1).then(|| parameter.default.clone());
                };
                let recorded = &recording.parameters[column].values[point.0[column] as usize];
                let position = parameter
                    .position(recorded)
                    .or_else(|| parameter.position_of_text(&recorded.to_string()))?;
                Some(parameter.values[position].clone())
            };
            Some((Config(space.parameters.iter().map(value).collect::<Option<_>>()?), outcome.time()))
        };
        let mut results: Vec<_> = recording.outcomes.iter().filter_map(row).collect();
        results.sort_by(|a, b| {
            a.1.map_or(f64::INFINITY, |time| time.0).total_cmp(&b.1.map_or(f64::INFINITY, |time| time.0))
        });
        let (stride, mut rank) = (results.len().div_ceil(MOST), 0);
        results.retain(|_| {
            rank += 1;
            rank <= MOST / 4 || rank % stride == 0
        });
        (!results.is_empty()).then_some(Self { format: FORMAT, results, winners: Vec::new() })
    }

    /// `None` unless the file has configurations of this problem's space. Its times are of other devices and
    /// sizes, and cannot be ranked.
    pub fn of_wisdom(file: &WisdomFile, problem: &Problem) -> Option<Self> {
        let space = &problem.space;
        let is_listed = |config: &Config| {
            space
                .parameters
                .iter()
                .zip(&config.0)
                .all(|(parameter, value)| parameter.position(value).is_some())
        };
        let mut winners = file.configs_by_distance(problem.size, space);
        winners.retain(is_listed);
        winners.truncate(MOST);
        let shares_parameters = space.names().iter().any(|name| file.parameters.contains(name));
        (shares_parameters && !winners.is_empty()).then_some(Self {
            format: FORMAT,
            results: Vec::new(),
            winners,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a prior has no keys but its fields")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        match serde_json::from_slice(bytes) {
            Ok(prior @ Self { format: FORMAT, .. }) => Ok(prior),
            _ => invalid!("a prior is damaged, or from a newer tunefleet"),
        }
    }
}
