//! The valid configurations of a space on one device class.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::diagram::Diagram;
use super::restriction::{Restriction, check_cost};
use super::{Config, Parameter, Shuffle, Space};
use crate::device::Attributes;
use crate::expr::{Expr, Scope};
use crate::problem::ProblemSize;
use crate::{Invalid, invalid};

const EDGE_BUDGET: usize = 4_000_000;
/// How many positions are tried to estimate a count: a tenth of these, and more until enough are valid.
const PROBES: u128 = 1_000_000;
const ENOUGH_HITS: u32 = 100;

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

/// A restriction that comes from the device, and not from the user.
pub(crate) struct Limit {
    pub test: Expr,
    /// What is wrong with a configuration that fails the test.
    pub breach: String,
}

enum Index {
    Diagram(Diagram),
    /// Sorted.
    Listed(Vec<Point>),
}

/// Gives each valid configuration a position in `0..positions()`. Usually every position holds one. If restrictions
/// had to be left out of the index, some positions are holes, which hold none.
pub struct Domain {
    parameters: Vec<Parameter>,
    restrictions: Vec<Restriction>,
    /// Parameters that keep one value, with its position.
    fixed: Vec<(usize, u32)>,
    groups: Vec<Vec<usize>>,
    index: Index,
    count: Count,
}

impl Domain {
    /// Fails if no configuration is valid. The space must be of a validated problem.
    pub(crate) fn new(
        space: &Space,
        limits: &[Limit],
        size: ProblemSize,
        device: &Attributes,
    ) -> Result<Self, Invalid> {
        Self::with_budget(space, limits, size, device, EDGE_BUDGET)
    }

    pub(super) fn with_budget(
        space: &Space,
        limits: &[Limit],
        size: ProblemSize,
        device: &Attributes,
        budget: usize,
    ) -> Result<Self, Invalid> {
        let parameters = &space.parameters;
        let mut restrictions = Vec::new();
        for expr in &space.restrictions {
            let test = expr.bind(Scope { parameters, size, device })?;
            restrictions.push(Restriction::new(test, expr.reads(parameters)));
        }
        check_cost(&restrictions, parameters, budget)?;
        for Limit { test, breach } in limits {
            let bound = test.bind(Scope { parameters, size, device })?;
            // Where a block cannot be computed, its configuration gets a trial that says why.
            let limit = Restriction {
                is_lenient: true,
                breach: Some(breach.clone()),
                ..Restriction::new(bound, test.reads(parameters))
            };
            if limit.can_fail(parameters) {
                restrictions.push(limit);
            }
        }
        let default = default_point(parameters);
        let fixed = space.pinned.iter().map(|&slot| (slot, default.0[slot])).collect();
        let mut domain = Self::indexed(parameters, restrictions, fixed, space.listed.as_deref(), budget);
        if domain.count == (Count { configurations: 0, exact: true }) {
            let reason = domain.why_invalid(&space.default_config()).unwrap_or_default();
            invalid!("the space is empty: no configuration meets all restrictions (the default: {reason})");
        }
        if !space.groups.is_empty()
            && let Some(start) = domain.start()
        {
            // Each group's search starts from the best of the one before, which is counted once.
            let counts = space.groups.iter().map(|group| domain.slice(group, &start).count);
            domain.count = counts.fold(Count { configurations: 1, exact: true }, |sum, one| Count {
                configurations: sum.configurations + one.configurations.saturating_sub(1),
                exact: sum.exact && one.exact,
            });
            domain.groups = space.groups.clone();
        }
        Ok(domain)
    }

    fn indexed(
        parameters: &[Parameter],
        restrictions: Vec<Restriction>,
        fixed: Vec<(usize, u32)>,
        listed: Option<&[Point]>,
        budget: usize,
    ) -> Self {
        let index = match listed {
            None => Index::Diagram(Diagram::build(parameters, restrictions.clone(), &fixed, budget)),
            Some(listed) => {
                let valid =
                    |point: &&Point| keeps(&fixed, point) && all_hold(&restrictions, parameters, point);
                let mut points: Vec<_> = listed.iter().filter(valid).cloned().collect();
                points.sort();
                points.dedup();
                Index::Listed(points)
            }
        };
        let count = Count { configurations: 0, exact: true };
        let domain =
            Self { parameters: parameters.into(), restrictions, fixed, groups: Vec::new(), index, count };
        Self { count: domain.take_count(), ..domain }
    }

    /// The configurations that differ from `base` only in the `free` parameters.
    pub fn slice(&self, free: &[usize], base: &Point) -> Self {
        let others = (0..self.parameters.len()).filter(|slot| !free.contains(slot));
        let fixed = others.map(|slot| (slot, base.0[slot])).chain(self.fixed.clone()).collect();
        let listed = match &self.index {
            Index::Listed(points) => Some(points.as_slice()),
            Index::Diagram(_) => None,
        };
        Self::indexed(&self.parameters, self.restrictions.clone(), fixed, listed, EDGE_BUDGET)
    }

    /// The default if it is valid, and else another configuration, if one can be found.
    pub fn start(&self) -> Option<Point> {
        let shuffle = Shuffle::new(self.positions(), 0);
        let any = || (0..self.positions().min(PROBES)).find_map(|step| self.at(shuffle.at(step)));
        Some(default_point(&self.parameters)).filter(|point| self.contains(point)).or_else(any)
    }

    /// The parameters that have a choice of values here, by position.
    pub fn free(&self) -> Vec<usize> {
        let is_free = |slot: &usize| {
            self.parameters[*slot].values.len() > 1 && self.fixed.iter().all(|(own, _)| own != slot)
        };
        (0..self.parameters.len()).filter(is_free).collect()
    }

    /// The groups of parameters that are tuned one after another. If there are any, the domain's count is what tuning
    /// them in that way measures.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    fn take_count(&self) -> Count {
        let positions = self.positions();
        if !matches!(&self.index, Index::Diagram(diagram) if !diagram.left_out.is_empty()) {
            return Count { configurations: positions, exact: true };
        }
        let (shuffle, mut probes, mut hits) = (Shuffle::new(positions, 0), 0, 0);
        while probes < positions.min(PROBES)
            && (positions <= PROBES || hits < ENOUGH_HITS || probes < PROBES / 10)
        {
            hits += u32::from(self.at(shuffle.at(probes)).is_some());
            probes += 1;
        }
        let configurations = (f64::from(hits) * (positions as f64 / probes.max(1) as f64)) as u128;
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
            Index::Diagram(_) => {
                keeps(&self.fixed, point) && all_hold(&self.restrictions, &self.parameters, point)
            }
        }
    }

    pub fn config(&self, point: &Point) -> Config {
        config_at(&self.parameters, point)
    }

    /// The point of a configuration, if it is a valid one.
    pub fn point(&self, config: &Config) -> Option<Point> {
        self.locate(config).filter(|point| self.contains(point))
    }

    /// Like [`Domain::point`], but it may differ from the pins.
    pub fn unpinned_point(&self, config: &Config) -> Option<Point> {
        let is_valid = |point: &Point| match self.index {
            Index::Listed(_) => self.contains(point),
            Index::Diagram(_) => all_hold(&self.restrictions, &self.parameters, point),
        };
        self.locate(config).filter(is_valid)
    }

    /// Where its values are in their lists, valid or not.
    pub fn locate(&self, config: &Config) -> Option<Point> {
        let positions =
            self.parameters.iter().zip(&config.0).map(|(p, value)| Some(p.position(value)? as u32));
        positions.collect::<Option<_>>().map(Point).filter(|_| config.0.len() == self.parameters.len())
    }

    /// A number that no other point of this space has.
    pub fn identity(&self, point: &Point) -> u128 {
        let digits = self.parameters.iter().zip(&point.0);
        digits.fold(0, |number, (p, &position)| number * p.values.len() as u128 + u128::from(position))
    }

    /// The configurations that are left out only because a restriction cannot be computed for them, if there
    /// are any: how many, and an example of why.
    pub fn uncomputable(&self) -> Option<(Count, String)> {
        let mut numbered =
            self.restrictions.iter().filter(|restriction| restriction.breach.is_none()).zip(1..);
        let example = numbered.find_map(|(restriction, number): (_, usize)| {
            Some(format!("restriction {number}: {}", restriction.first_error.get()?))
        })?;
        let lenient = |restriction: &Restriction| Restriction { is_lenient: true, ..restriction.clone() };
        let restrictions = self.restrictions.iter().map(lenient).collect();
        let with_them =
            Self::indexed(&self.parameters, restrictions, self.fixed.clone(), None, EDGE_BUDGET).count;
        let without = self.take_count();
        let configurations = with_them.configurations.saturating_sub(without.configurations);
        (configurations > 0)
            .then_some((Count { configurations, exact: with_them.exact && without.exact }, example))
    }

    /// How many configurations meet the user's restrictions and exceed the device's limits, if any do.
    pub fn count_over_limits(&self) -> Option<Count> {
        let of_user: Vec<_> =
            self.restrictions.iter().filter(|restriction| restriction.breach.is_none()).cloned().collect();
        if of_user.len() == self.restrictions.len() {
            return None;
        }
        let with_them = Self::indexed(&self.parameters, of_user, self.fixed.clone(), None, EDGE_BUDGET).count;
        let without = self.take_count();
        let configurations = with_them.configurations.saturating_sub(without.configurations);
        (configurations > 0).then_some(Count { configurations, exact: with_them.exact && without.exact })
    }

    /// The first restriction or limit that a configuration breaks.
    pub fn why_invalid(&self, config: &Config) -> Option<String> {
        self.restrictions.iter().zip(1..).find_map(|(restriction, number)| {
            match restriction.test.evaluate(&config.0) {
                _ if restriction.breach.is_some() => {
                    restriction.breach.clone().filter(|_| !restriction.holds(&config.0))
                }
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
        restrictions.iter().all(|restriction| restriction.holds(&config.0))
    }
}

fn default_point(parameters: &[Parameter]) -> Point {
    Point(parameters.iter().map(|p| p.position(&p.default).unwrap_or(0) as u32).collect())
}

fn keeps(fixed: &[(usize, u32)], point: &Point) -> bool {
    fixed.iter().all(|&(slot, position)| point.0[slot] == position)
}
