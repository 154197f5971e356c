//! The valid configurations of a space on one device class.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::diagram::{Diagram, Restriction};
use super::{Config, Parameter, Shuffle, Space};
use crate::device::Attributes;
use crate::expr::Scope;
use crate::problem::ProblemSize;
use crate::{Invalid, invalid};

const EDGE_BUDGET: usize = 4_000_000;
/// How many positions are tried to estimate a count.
const PROBES: u128 = 1_000_000;

/// A configuration as the position of each value in its parameter's list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Point(pub Box<[u32]>);

/// The number of valid configurations.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Count {
    pub configurations: u128,
    /// False for an estimate from a sample.
    pub exact: bool,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.exact { "" } else { "about " }, self.configurations)
    }
}

enum Index {
    Diagram(Diagram),
    /// Sorted.
    Listed(Vec<Point>),
}

/// Gives each valid configuration a position in `0..positions()`. In all but the most tangled
/// spaces every position holds one; otherwise some positions are holes.
pub struct Domain {
    parameters: Vec<Parameter>,
    restrictions: Vec<Restriction>,
    index: Index,
    count: Count,
}

impl Domain {
    /// Fails if no configuration is valid. The space must be of a validated problem.
    pub(crate) fn new(space: &Space, size: ProblemSize, device: &Attributes) -> Result<Self, Invalid> {
        Self::with_budget(space, size, device, EDGE_BUDGET)
    }

    pub(super) fn with_budget(
        space: &Space,
        size: ProblemSize,
        device: &Attributes,
        budget: usize,
    ) -> Result<Self, Invalid> {
        let parameters = &space.parameters;
        let mut restrictions = Vec::new();
        for expr in &space.restrictions {
            let test = expr.bind(Scope { parameters, size, device })?;
            restrictions.push(Restriction { test, reads: expr.reads(parameters) });
        }
        let index = match &space.listed {
            None => Index::Diagram(Diagram::build(parameters, restrictions.clone(), budget)),
            Some(listed) => {
                let valid = |point: &&Point| all_hold(&restrictions, parameters, point);
                let mut points: Vec<_> = listed.iter().filter(valid).cloned().collect();
                points.sort();
                points.dedup();
                Index::Listed(points)
            }
        };
        let count = Count { configurations: 0, exact: true };
        let mut domain = Self { parameters: parameters.clone(), restrictions, index, count };
        domain.count = domain.take_count();
        if domain.count == count {
            let reason = domain.why_invalid(&space.default_config()).unwrap_or_default();
            invalid!("the space is empty: no configuration meets all restrictions (the default: {reason})");
        }
        Ok(domain)
    }

    fn take_count(&self) -> Count {
        let positions = self.positions();
        if !matches!(&self.index, Index::Diagram(diagram) if !diagram.left_out.is_empty()) {
            return Count { configurations: positions, exact: true };
        }
        let (probes, shuffle) = (positions.min(PROBES), Shuffle::new(positions, 0));
        let hits = (0..probes).filter(|&step| self.at(shuffle.at(step)).is_some()).count();
        let configurations = (hits as f64 * (positions as f64 / probes.max(1) as f64)) as u128;
        Count { configurations, exact: probes == positions }
    }

    pub fn count(&self) -> Count {
        self.count
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    pub fn positions(&self) -> u128 {
        match &self.index {
            Index::Diagram(diagram) => diagram.paths,
            Index::Listed(points) => points.len() as u128,
        }
    }

    /// The configuration at a position, or `None` for a hole or past the end.
    pub fn at(&self, position: u128) -> Option<Point> {
        match &self.index {
            _ if position >= self.positions() => None,
            Index::Listed(points) => Some(points[position as usize].clone()),
            Index::Diagram(diagram) => Some(diagram.path(position))
                .filter(|point| all_hold(&diagram.left_out, &self.parameters, point)),
        }
    }

    pub fn contains(&self, point: &Point) -> bool {
        match &self.index {
            Index::Listed(points) => points.binary_search(point).is_ok(),
            Index::Diagram(_) => all_hold(&self.restrictions, &self.parameters, point),
        }
    }

    pub fn config(&self, point: &Point) -> Config {
        config_at(&self.parameters, point)
    }

    /// The point of a configuration, if it is a valid one.
    pub fn point(&self, config: &Config) -> Option<Point> {
        if config.0.len() != self.parameters.len() {
            return None;
        }
        let positions =
            self.parameters.iter().zip(&config.0).map(|(p, value)| Some(p.position(value)? as u32));
        positions.collect::<Option<_>>().map(Point).filter(|point| self.contains(point))
    }

    /// A number that no other point of this space has.
    pub fn identity(&self, point: &Point) -> u128 {
        let digits = self.parameters.iter().zip(&point.0);
        digits.fold(0, |number, (p, &position)| number * p.values.len() as u128 + u128::from(position))
    }

    /// The first restriction that a configuration breaks.
    pub fn why_invalid(&self, config: &Config) -> Option<String> {
        self.restrictions.iter().zip(1..).find_map(|(restriction, number)| {
            match restriction.test.evaluate(&config.0) {
                Ok(value) => (!value.is_true()).then(|| format!("restriction {number} is false")),
                Err(error) => Some(format!("restriction {number}: {error}")),
            }
        })
    }
}

fn config_at(parameters: &[Parameter], point: &Point) -> Config {
    Config(parameters.iter().zip(&point.0).map(|(p, &at)| p.values[at as usize].clone()).collect())
}

fn all_hold(restrictions: &[Restriction], parameters: &[Parameter], point: &Point) -> bool {
    restrictions.is_empty() || {
        let config = config_at(parameters, point);
        restrictions.iter().all(|restriction| restriction.test.holds(&config.0))
    }
}
