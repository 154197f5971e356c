//! Lets a searcher outside the coordinator drive a study, and ends the search when that has gone.

use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{JobId, MAX_WAITING_PROPOSALS, Proposal, Proposed, StudyId};

use super::study::Study;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::studies;
use crate::error::{Error, Result};

impl Coordinator {
    pub(crate) async fn propose(&self, caller: &Caller, id: StudyId, proposal: Proposal) -> Result<Proposed> {
        let plan = self.plan(id).await?;
        caller.may_change(&plan.spec.channel)?;
        if plan.spec.settings.search.searcher_timeout_ms.is_none() {
            return Err(Error::invalid(format!(
                "study {id} has a strategy of its own; submit it with searcher_timeout_ms"
            )));
        }
        let parameters = plan.spec.parameters.len();
        if proposal.configs.iter().any(|config| config.0.len() != parameters) {
            return Err(Error::invalid(format!("a configuration of study {id} has {parameters} values")));
        }
        let mut study = Study::lock(self, &plan).await?;
        let progress = &mut study.progress;
        if progress.proposals.len() + proposal.configs.len() > MAX_WAITING_PROPOSALS {
            return Err(Error::invalid(format!(
                "at most {MAX_WAITING_PROPOSALS} proposals may wait for a device"
            )));
        }
        let mut refusals = Vec::new();
        for config in proposal.configs {
            let refusal = match plan.domain.point(&config) {
                Some(_) => None,
                None => plan
                    .domain
                    .why_invalid(&config)
                    .or_else(|| Some("a value is not among its parameter's".into())),
            };
            if refusal.is_none() && !progress.exhausted {
                progress.proposals.push_back(config);
            }
            refusals.push(refusal);
        }
        let is_idle = progress.proposals.is_empty() && progress.open_shards == 0;
        let proposed = Proposed { refusals, is_idle, is_over: progress.exhausted };
        // The time of a study's last turn is also that of its searcher's last sign of life.
        study.served = true;
        study.commit().await.map(|_| proposed)
    }

    /// Sends a study into its finals with the trials that it has.
    pub(crate) async fn stop_search(&self, caller: &Caller, id: StudyId) -> Result<()> {
        caller.may_change(&self.plan(id).await?.spec.channel)?;
        self.stop_screening(id).await
    }

    pub(super) async fn stop_abandoned_searches(&self, job: JobId, timeout: Millis) -> Result<()> {
        let silent = studies::screening_unserved_for(&mut *self.db.connection().await?, job, timeout).await?;
        for id in silent {
            let progress = studies::progress(&mut *self.db.connection().await?, id).await?;
            if progress.proposed > 0 && progress.proposals.is_empty() && progress.open_shards == 0 {
                tracing::info!(%job, study = %id, "the searcher has gone, so the finals begin");
                self.stop_screening(id).await?;
            }
        }
        Ok(())
    }

    async fn stop_screening(&self, id: StudyId) -> Result<()> {
        let plan = self.plan(id).await?;
        let mut study = Study::lock(self, &plan).await?;
        study.stop_screening().await?;
        study.commit().await.map(drop)
    }
}
