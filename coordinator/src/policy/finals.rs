//! Who enters the finals, and who wins them.

use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;

/// How many of the fastest screened configurations enter a round.
pub(crate) const CONTENDERS: usize = 8;
/// A round in which all contenders fail is followed by one with the next fastest.
pub(crate) const MAX_ROUNDS: usize = 4;

/// The incumbent and the default go first, so that they keep their place in an exact tie.
pub(crate) fn field(standing: Vec<Config>, contenders: Vec<Config>, disqualified: &[Trial]) -> Vec<Config> {
    let mut field = Vec::new();
    for config in standing.into_iter().chain(contenders) {
        if !field.contains(&config) && !disqualified.iter().any(|trial| trial.config == config) {
            field.push(config);
        }
    }
    field
}

/// The position of the lowest median.
pub(crate) fn winner(trials: &[Trial]) -> Option<usize> {
    let timed =
        trials.iter().enumerate().filter_map(|(position, trial)| Some((position, trial.outcome.time()?)));
    timed.min_by(|a, b| a.1.0.total_cmp(&b.1.0)).map(|(position, _)| position)
}
