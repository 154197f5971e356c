//! `genetic`, `annealing` and `pso`. Each keeps a small state that follows from the results so far, and
//! proposes from it without waiting for the rest.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use tunefleet_shared::space::{Domain, Point};

use crate::knowledge::{Knowledge, Observation, cost, random};
use crate::sweep::Sweep;
use crate::{Step, Strategy};

const POPULATION: usize = 20;
/// How many variations are tried to find one that is valid and new.
const ATTEMPTS: usize = 200;

pub(crate) trait Rule: Send {
    /// Takes in the result with this number.
    fn absorb(&mut self, number: usize, result: &Observation, random: &mut ChaCha8Rng);

    /// A candidate for the proposal with this number, unless the rule still wants random ones.
    fn draw(&self, number: usize, domain: &Domain, random: &mut ChaCha8Rng) -> Option<Point>;
}

pub(crate) struct Heuristic<R> {
    rule: R,
    seed: u64,
    absorbed: usize,
    /// Gives the first proposals, and in the end those that the heuristic has overlooked.
    sweep: Sweep,
}

impl<R> Heuristic<R> {
    pub(crate) fn new(domain: &Domain, seed: u64, rule: R) -> Self {
        Self { rule, seed, absorbed: 0, sweep: Sweep::shuffled(domain, seed) }
    }
}

impl<R: Rule> Strategy for Heuristic<R> {
    fn step(&mut self, knowledge: &Knowledge) -> Step {
        for (number, result) in knowledge.results.iter().enumerate().skip(self.absorbed) {
            self.rule.absorb(number, result, &mut random(!self.seed, number));
        }
        self.absorbed = knowledge.results.len();
        let (domain, number) = (&*knowledge.domain, knowledge.proposed.len());
        let (free, mut random) = (domain.free(), random(self.seed, number));
        // The more attempts have found nothing new, the more parameters are changed at random.
        let candidate = |attempt: usize| {
            let mut point = self.rule.draw(number, domain, &mut random).filter(|_| !free.is_empty())?;
            for _ in 0..attempt.div_ceil(40) {
                mutate(&mut point, domain, free[random.random_range(0..free.len())], &mut random);
            }
            Some(point)
        };
        let found = (0..ATTEMPTS).map_while(candidate).find(|point| knowledge.is_open(point));
        found.map_or_else(|| self.sweep.next_new(knowledge), Step::Try)
    }
}

fn mutate(point: &mut Point, domain: &Domain, slot: usize, random: &mut ChaCha8Rng) {
    point.0[slot] = random.random_range(0..domain.parameters()[slot].values.len() as u32);
}

/// A child of two of the best so far, each the winner of a tournament.
#[derive(Default)]
pub(crate) struct Genetic(Vec<Observation>);

impl Rule for Genetic {
    fn absorb(&mut self, _: usize, result: &Observation, _: &mut ChaCha8Rng) {
        self.0.insert(self.0.partition_point(|other| cost(other) <= cost(result)), result.clone());
        self.0.truncate(POPULATION);
    }

    fn draw(&self, _: usize, domain: &Domain, random: &mut ChaCha8Rng) -> Option<Point> {
        let population = self.0.get(..POPULATION)?;
        let parents = [(); 2]
            .map(|()| &population[(0..3).map(|_| random.random_range(0..POPULATION)).min().unwrap_or(0)].0);
        let mut child =
            Point((0..parents[0].0.len()).map(|slot| parents[random.random_range(0..2)].0[slot]).collect());
        for slot in domain.free() {
            if random.random_bool(0.1) {
                mutate(&mut child, domain, slot, random);
            }
        }
        Some(child)
    }
}

/// A walk that takes a worse neighbour the less readily the colder it is, and is reheated now and then.
#[derive(Default)]
pub(crate) struct Annealing(Option<Observation>);

impl Rule for Annealing {
    fn absorb(&mut self, number: usize, result: &Observation, random: &mut ChaCha8Rng) {
        let temperature = 0.3 * 0.97f64.powi((number % 150) as i32);
        let here = self.0.as_ref().map_or(f64::INFINITY, cost);
        if here.is_infinite()
            || cost(result) - here <= -temperature * here.abs() * random.random::<f64>().ln()
        {
            self.0 = Some(result.clone());
        }
    }

    fn draw(&self, _: usize, _: &Domain, _: &mut ChaCha8Rng) -> Option<Point> {
        self.0.as_ref().map(|(point, _)| point.clone())
    }
}

/// A bare-bones particle swarm: a particle lands around the middle of its own best and the swarm's.
#[derive(Default)]
pub(crate) struct Swarm(Vec<Observation>);

impl Rule for Swarm {
    fn absorb(&mut self, number: usize, result: &Observation, _: &mut ChaCha8Rng) {
        match self.0.get_mut(number % POPULATION) {
            None => self.0.push(result.clone()),
            Some(best) if cost(result) < cost(best) => *best = result.clone(),
            Some(_) => {}
        }
    }

    fn draw(&self, number: usize, domain: &Domain, random: &mut ChaCha8Rng) -> Option<Point> {
        let (own, _) = &self.0.get(..POPULATION)?[number % POPULATION];
        let (leader, _) = self.0.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        let land = |slot: usize| {
            let (a, b, last) = (
                f64::from(own.0[slot]),
                f64::from(leader.0[slot]),
                domain.parameters()[slot].values.len() - 1,
            );
            let bell = (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
            ((a + b) / 2.0 + bell * (a - b).abs()).round().clamp(0.0, last as f64) as u32
        };
        Some(Point((0..own.0.len()).map(land).collect()))
    }
}
