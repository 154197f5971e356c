//! Keeps each crash and wrong output, and holds it against its configuration in this study and in later ones.

use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Stage, Trial};
use tunefleet_shared::wire::{Phase, Report};

use super::study::Study;
use crate::db::evidence::{self, Evidence};
use crate::db::trials::{self, Origin, REUSED, environment_text};
use crate::error::Result;

impl Study<'_> {
    /// The configuration's identities in the evidence: that for crashes, and that for wrong outputs.
    pub(super) fn identities(&self, config: &Config) -> [String; 2] {
        self.plan.evidence_scopes.map(|scope| trials::identity(scope, config))
    }

    /// Keeps what a report says against any configuration, however late it comes and whatever it was asked.
    pub(super) async fn take_evidence(&mut self, report: &Report) -> Result<()> {
        let origin = Origin::of(report);
        for trial in report.trials.iter().chain(&report.evidence) {
            let Some(failure) = trial.outcome.misbehaviour() else { continue };
            let [of_crash, of_output] = self.identities(&trial.config);
            let identity = if failure.kind == FailureKind::Crashed { of_crash } else { of_output };
            evidence::add(&mut self.tx, &identity, origin, self.plan.job, failure).await?;
            if self.condemn(origin, trial).await? && self.progress.phase() == Phase::Screening {
                self.add_shard(Stage::Screening, vec![trial.config.clone()], Some(report.device.clone()))
                    .await?;
            }
        }
        Ok(())
    }

    /// Puts a misbehaviour in the place of the study's trial, unless that is one too. Returns whether it did.
    async fn condemn(&mut self, origin: Origin<'_>, trial: &Trial) -> Result<bool> {
        match self
            .stored_trial(&trial.config)
            .await?
            .filter(|stored| stored.trial.outcome.misbehaviour().is_none())
        {
            Some(stored) => self.replace(&stored, origin, trial).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// A failed trial for the configuration, if any job has seen it misbehave. It becomes the study's trial too.
    pub(super) async fn verdict_of_evidence(&mut self, config: &Config) -> Result<Option<Trial>> {
        let identities = self.identities(config);
        let all = evidence::find(&mut self.tx, &identities).await?;
        // Only a known change of the environment, such as a mended header, gives a configuration a new chance.
        let own: Vec<_> = self.progress.environments.iter().copied().map(environment_text).collect();
        let applies = |one: &Evidence| {
            one.environment.is_empty() || own.iter().any(|own| own.is_empty() || *own == one.environment)
        };
        let Some(Evidence { job, mut failure, .. }) = all.into_iter().find(applies) else { return Ok(None) };
        if job != self.plan.job {
            failure = Failure::new(failure.kind, format!("in job {job}: {}", failure.reason));
        }
        let trial = Trial { config: config.clone(), outcome: Outcome::Failed(failure) };
        self.condemn(Origin::named(REUSED), &trial).await?;
        Ok(Some(trial))
    }
}
