//! The course of online tuning: a search, and then the finals. It needs no GPU.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tunefleet_measure::finalists::{self, Screened};
use tunefleet_measure::winner::{self, Finalist};
use tunefleet_measure::{Abort, Rounds, Rules, Sampling};
use tunefleet_search::{Outset, Searcher};
use tunefleet_shared::space::{Config, Domain};
use tunefleet_shared::trial::{Failure, Millis, Outcome, Protocol, Stage, Timing, Trial};
use tunefleet_shared::wire::{Brief, Search};

/// The finals are spread over the application's launches. Each launch runs rounds until this much time
/// has passed, which is short against the compilation that a step of the search takes.
const FINALS_PER_LAUNCH: Duration = Duration::from_millis(20);

/// Advances the measuring loop on a device.
pub(super) trait Runner {
    fn step(&self, rounds: &mut Rounds, configs: &[Config]) -> Result<(), Abort>;
}

pub(super) struct Session {
    searcher: Searcher,
    search: Search,
    domain: Arc<Domain>,
    /// What the application runs meanwhile.
    incumbent: Config,
    screened: Vec<Trial>,
    spent: Millis,
    /// The finalists and their rounds, once the finals have begun.
    finals: Option<(Vec<Config>, Rounds)>,
}

/// What one step has brought.
pub(super) enum Progress {
    Continues,
    /// A configuration has failed, and the search continues.
    Failed(Config, Failure),
    Won(Config, Box<Timing>),
    /// It has ended without a winner, for this reason.
    NoWinner(String),
}

impl Session {
    pub(super) fn new(domain: Domain, incumbent: Config, search: Search) -> Self {
        let domain = Arc::new(domain);
        let outset = Outset { search, first: vec![incumbent.clone()], ..Outset::default() };
        let searcher = Searcher::new(outset, domain.clone());
        Self { searcher, search, domain, incumbent, screened: Vec::new(), spent: Millis(0.0), finals: None }
    }

    pub(super) fn incumbent(&self) -> &Config {
        &self.incumbent
    }

    /// Screens one configuration, or runs some rounds of the finals.
    pub(super) fn step(&mut self, runner: &impl Runner) -> Progress {
        let next = if self.finals.is_none() && self.has_budget() {
            self.searcher.ask(1).configs.pop()
        } else {
            None
        };
        let stepped = match next {
            Some(config) => self.screen(runner, config),
            None => self.continue_finals(runner),
        };
        // A crash leaves the application's context unusable, so nothing more can be measured.
        stepped.unwrap_or_else(|abort| Progress::NoWinner(abort.fault.to_string()))
    }

    fn has_budget(&self) -> bool {
        let most_trials = self.search.most_trials(self.domain.count().configurations);
        (self.screened.len() as u128) < most_trials
            && self.search.time_ms.is_none_or(|limit| self.spent < limit)
    }

    fn rules(&self, stage: Stage) -> Rules {
        let times = self.screened.iter().filter_map(|trial| trial.outcome.time());
        let brief =
            Brief { is_race: true, best_ms: times.min_by(|a, b| a.0.total_cmp(&b.0)), ..Brief::default() };
        // On its own output a kernel may crash, and here that would take the application with it.
        Rules { sampling: Sampling::new(Protocol::default(), stage, &brief), may_repeat: false }
    }

    fn screen(&mut self, runner: &impl Runner, config: Config) -> Result<Progress, Abort> {
        let began = Instant::now();
        let mut rounds = Rounds::new(1, self.rules(Stage::Screening));
        while !rounds.is_over() {
            runner.step(&mut rounds, std::slice::from_ref(&config))?;
        }
        let outcome = rounds.outcomes().remove(0);
        let progress = outcome
            .failure()
            .map_or(Progress::Continues, |failure| Progress::Failed(config.clone(), failure.clone()));
        self.searcher.tell_result(&config, outcome.time().map(|time| time.0));
        self.screened.push(Trial { config, outcome });
        self.spent.0 += Millis::from(began.elapsed()).0;
        self.searcher.tell_spent(self.spent, Some(Millis(self.spent.0 / self.screened.len() as f64)));
        Ok(progress)
    }

    fn continue_finals(&mut self, runner: &impl Runner) -> Result<Progress, Abort> {
        let began = Instant::now();
        let (field, mut rounds) = self.finals.take().unwrap_or_else(|| self.start_finals());
        while !rounds.is_over() && began.elapsed() < FINALS_PER_LAUNCH {
            runner.step(&mut rounds, &field)?;
        }
        if rounds.is_over() {
            return Ok(self.decide(&field, &rounds.outcomes()));
        }
        self.finals = Some((field, rounds));
        Ok(Progress::Continues)
    }

    fn start_finals(&self) -> (Vec<Config>, Rounds) {
        let screened = |trial: &Trial| {
            let cost = Millis::estimate(&trial.outcome.timing()?.samples_ms);
            Some(Screened { config: trial.config.clone(), cost, is_disturbed: false })
        };
        let mut ranked: Vec<_> = self.screened.iter().filter_map(screened).collect();
        ranked.sort_by(|a, b| a.cost.median.total_cmp(&b.cost.median));
        let failed: Vec<_> =
            self.screened.iter().filter(|trial| trial.outcome.failure().is_some()).cloned().collect();
        let field = finalists::field(vec![self.incumbent.clone()], finalists::contenders(ranked), &failed);
        let rounds = Rounds::new(field.len(), self.rules(Stage::Finals));
        (field, rounds)
    }

    /// The reference is the incumbent's own output. If the incumbent does not repeat it, no check can be trusted.
    fn decide(&self, field: &[Config], outcomes: &[Outcome]) -> Progress {
        let finalist = |(config, outcome): (&Config, &Outcome)| {
            let cost = Millis::estimate(&outcome.timing()?.samples_ms);
            Some(Finalist {
                point: self.domain.locate(config),
                cost,
                is_incumbent: *config == self.incumbent,
            })
        };
        let finalists: Vec<_> = field.iter().zip(outcomes).map(finalist).collect();
        let incumbent_passed = finalists.iter().flatten().any(|finalist| finalist.is_incumbent);
        let winner = winner::choose(&finalists).filter(|_| incumbent_passed);
        match winner.and_then(|at| Some((&field[at], outcomes[at].timing()?))) {
            Some((config, timing)) => Progress::Won(config.clone(), Box::new(timing.clone())),
            None => Progress::NoWinner("the configuration in use does not repeat its own output".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tunefleet_measure::fake::{FakeDevice, FakeKernel, Mishap};
    use tunefleet_measure::{Bench, Experience};
    use tunefleet_shared::device::Attributes;
    use tunefleet_shared::problem::Problem;
    use tunefleet_shared::space::{Parameter, Space};

    use super::*;
    use crate::Budget;

    struct FakeRunner(FakeDevice, Vec<FakeKernel>);

    fn number(config: &Config) -> usize {
        config.0[0].to_int().unwrap() as usize
    }

    impl Runner for FakeRunner {
        fn step(&self, rounds: &mut Rounds, configs: &[Config]) -> Result<(), Abort> {
            let Self(device, kernels) = self;
            let entrants: Vec<_> =
                configs.iter().map(|config| Ok(device.load(&kernels[number(config)]))).collect();
            let bench = Bench {
                buffers: device,
                verifier: &device.verifier(),
                experience: &Experience::default(),
                witness: None,
            };
            rounds.step(bench, &entrants)
        }
    }

    /// Tunes the values 0 to 19, from 0. Returns the winner with whether it is verified, and how many were screened.
    fn run(
        device: FakeDevice,
        budget: Budget,
        kernel: impl Fn(usize) -> FakeKernel,
    ) -> (Option<(usize, bool)>, usize) {
        let parameter = Parameter::new("x", (0..20).map(Into::into).collect(), 0.into());
        let problem = Problem {
            space: Space { parameters: vec![parameter], ..Space::default() },
            ..Problem::default()
        };
        let domain = problem.domain(&Attributes::typical()).unwrap();
        let mut session = Session::new(domain, problem.space.default_config(), budget.search());
        let runner = FakeRunner(device, (0..20).map(kernel).collect());
        loop {
            match session.step(&runner) {
                Progress::Continues | Progress::Failed(..) => {}
                Progress::Won(config, timing) => {
                    return (Some((number(&config), timing.verified)), session.screened.len());
                }
                Progress::NoWinner(_) => return (None, session.screened.len()),
            }
        }
    }

    fn bowl(x: usize) -> FakeKernel {
        FakeKernel::taking(Millis(1.0 + x.abs_diff(12) as f64))
    }

    #[test]
    fn what_is_wrong_in_screening_or_only_in_the_finals_does_not_win() {
        let kernel = |x| match x {
            3 => FakeKernel::taking(Millis(0.99)).with_mishap(1, Mishap::WrongValue),
            4 => FakeKernel::taking(Millis(0.98)).with_mishap(8, Mishap::WrongValue),
            _ => bowl(x),
        };
        assert_eq!(run(FakeDevice::new(0), Budget::Configurations(99), kernel), (Some((12, true)), 20));
    }

    #[test]
    fn budgets_hold_and_the_incumbent_falls_only_to_a_real_gain() {
        let nearly_equal = |x| FakeKernel::taking(Millis(1.0 - 1e-4 * x as f64));
        assert_eq!(run(FakeDevice::new(0), Budget::Configurations(7), nearly_equal), (Some((0, true)), 7));
    }

    #[test]
    fn there_is_no_winner_if_the_incumbent_does_not_repeat_its_output() {
        let kernel = |x| if x == 0 { bowl(x).with_mishap(1, Mishap::WrongValue) } else { bowl(x) };
        assert_eq!(run(FakeDevice::new(0), Budget::Configurations(99), kernel).0, None);
    }

    #[test]
    fn a_check_that_an_idle_kernel_would_pass_verifies_nothing() {
        let mut device = FakeDevice::new(0);
        device.has_reference = false;
        assert_eq!(run(device, Budget::Configurations(99), bowl).0, Some((12, false)));
    }
}
