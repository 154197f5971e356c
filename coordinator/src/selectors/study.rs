//! What one study contributes to a selector.

use std::collections::HashMap;
use std::sync::Arc;

use tunefleet_search::selector::Observation;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{Finals, StudyStatus};
use tunefleet_shared::wisdom::Listing;

use super::Findings;
use crate::Coordinator;
use crate::catalog::evidence_scopes;
use crate::db::trials::{self, Ranking};
use crate::db::{slots, studies};
use crate::error::{Error, Result};

/// This many of a study's best trials are read. A configuration behind them is of no use at that size.
const MAX_READ_TRIALS: usize = 10_000;
/// Only the winner has the share 1, so that it wins a tie at its own size.
const MAX_SHARE_OF_OTHERS: f64 = 0.999;

impl Coordinator {
    /// The newest study of a record's problem on its device. None if the record was made elsewhere, or if its
    /// problem has been cleaned up.
    pub(super) async fn study_of(&self, record: &Listing) -> Result<Option<(StudyStatus, Arc<Problem>)>> {
        let Some(digest) = record.problem() else { return Ok(None) };
        let of_problem = studies::last_won(&mut *self.db.connection().await?, digest).await?;
        let is_its_study = |study: &StudyStatus| {
            study.device.name == record.device
                && study.device.is_simulated() == record.simulated
                && study.finals().is_some()
        };
        let Some(study) = of_problem.into_iter().filter(is_its_study).max_by_key(|study| study.id) else {
            return Ok(None);
        };
        match self.problem(digest).await {
            Ok(problem) => Ok(Some((study, problem))),
            Err(Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn add_study(
        &self,
        findings: &mut Findings,
        study: &StudyStatus,
        problem: &Problem,
    ) -> Result<()> {
        let Some(finals) = study.finals() else { return Ok(()) };
        let mut db = self.db.connection().await?;
        let ranking = if study.objective.is_some() { Ranking::Cost } else { Ranking::Time };
        let screened = trials::best(&mut db, study.id, ranking, MAX_READ_TRIALS).await?;
        let failed = trials::failures(&mut db, study.id).await?;
        let failed_finalists = finals.others.iter().filter(|trial| trial.outcome.failure().is_some());
        findings.failed.extend(failed.iter().chain(failed_finalists).map(|trial| trial.config.clone()));
        findings.observations.push(Observation {
            device: study.device.name.clone(),
            simulated: study.device.is_simulated(),
            size: study.problem_size,
            shares: shares(study, finals, &screened),
        });
        findings
            .evidence_scopes
            .push(evidence_scopes(problem, slots::platform_of(&study.device, &study.toolchain)));

        let attributes = &study.device.attributes;
        let limits = problem.tests_of_limits(attributes);
        let of_device = findings.constraints.entry(study.device.name.clone()).or_default();
        of_device.entry(Digest::of(&(&problem.space, limits, attributes))).or_insert_with(|| {
            (Problem { sources: Default::default(), ..problem.clone() }, attributes.clone())
        });
        Ok(())
    }
}

/// Finalists are compared with the winner, and the rest with the best of screening, where they were measured alike.
fn shares(study: &StudyStatus, finals: &Finals, screened: &[Trial]) -> HashMap<Config, f64> {
    let mut shares = HashMap::from([(finals.winner.config.clone(), 1.0)]);
    let cost = |trial: &Trial| study.cost(trial).map(|cost| cost.median);
    for (best, trials) in [(Some(&finals.winner), &finals.others[..]), (screened.first(), screened)] {
        let Some(best) = best.and_then(cost) else { continue };
        for (trial, own) in trials.iter().filter_map(|trial| Some((trial, cost(trial)?))) {
            // The costs of an objective that is maximized are negative.
            let share = if best < 0.0 { own / best } else { best / own };
            let share =
                if share.is_nan() { MAX_SHARE_OF_OTHERS } else { share.clamp(0.0, MAX_SHARE_OF_OTHERS) };
            shares.entry(trial.config.clone()).or_insert(share);
        }
    }
    shares
}
