//! What an application runs today, which a winner has to beat.

use std::sync::Arc;

use tokio::task::spawn_blocking;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::selector::SelectorFile;
use tunefleet_shared::space::{Config, Domain, Space};
use tunefleet_shared::wire::Verdict;
use tunefleet_shared::wisdom::{self, Folder, Listing, Match, WisdomFile};

use super::study::Study;
use crate::Coordinator;
use crate::catalog::Plan;
use crate::db::{Connection, drafts};
use crate::error::Result;
use crate::model::{Progress, Spec};

/// The configuration as the domain spells it, if it is valid there. It may differ from the pins.
pub(super) fn valid(domain: &Domain, config: &Config) -> Option<Config> {
    domain.unpinned_point(config).map(|point| domain.config(&point))
}

/// The record that an application's look-up picks, of whatever device or size, with its configuration.
pub(super) fn look_up<'a>(
    file: &'a WisdomFile,
    spec: &Spec,
    space: &Space,
    domain: &Domain,
) -> Option<(Match, &'a Listing, Config)> {
    let config_of = |record: &Listing| valid(domain, &file.in_order_of(space, record));
    let (kind, record) =
        file.lookup_among(&spec.class.name, spec.size, |record| config_of(record).is_some())?;
    Some((kind, record, config_of(record)?))
}

fn incumbent_in(file: &WisdomFile, plan: &Plan, progress: &Progress) -> Option<Config> {
    match look_up(file, &plan.spec, &plan.space, &plan.domain)? {
        // The job's own winner at another size is not what the application ran before the job.
        (kind, record, _) if kind != Match::Exact && record.job() == Some(plan.job.0) => {
            progress.incumbent.clone()
        }
        // Nor is the study's own, which may have been delivered before the exchange.
        (_, record, _) if progress.verdict_before_exchange.is_some() && record.job() == Some(plan.job.0) => {
            progress.incumbent.clone()
        }
        (_, _, config) => Some(config),
    }
}

/// Whether the application now runs something that the study's winner has not beaten. A winner may have been a
/// little slower than another finalist, and have won only because the application ran it then.
pub(super) fn is_overtaken(plan: &Plan, progress: &Progress, file: &WisdomFile) -> bool {
    let (Some(Verdict::Winner(finals)), Some(current)) =
        (&progress.verdict, incumbent_in(file, plan, progress))
    else {
        return false;
    };
    let cost = |trial| plan.spec.cost(trial).map_or(f64::INFINITY, |cost| cost.mean);
    let mut finalists = finals.others.iter().chain([&finals.winner]);
    let was_beaten = finalists.any(|trial| trial.config == current && cost(trial) >= cost(&finals.winner));
    !was_beaten && progress.incumbent != Some(current)
}

impl Coordinator {
    /// The file that a study's winner goes into. None if there is none yet, or if the winner cannot go into it.
    pub(super) async fn wisdom_of(
        &self,
        db: &mut Connection,
        spec: &Spec,
    ) -> Result<Option<Arc<WisdomFile>>> {
        let file = match &self.private_wisdom {
            Some(folder) => self.wisdom_on_disk(folder.path(&spec.key)).await?,
            None if self.publishes => self
                .parsed_wisdom(&drafts::read(db, &spec.channel, &wisdom::file_name(&spec.key)).await?)
                .ok(),
            None => None,
        };
        let objective = Objective::label(spec.objective.as_ref());
        Ok(file.filter(|file| file.key == spec.key && file.objective == objective))
    }

    /// What the present selector picks for a study's device and size. A selector that cannot be read picks nothing
    /// in an application either. The caller must hold no connection.
    pub(crate) async fn pick_of_selector(&self, spec: &Spec) -> Result<Option<Config>> {
        let selector = match self.private_wisdom.clone() {
            Some(Folder(folder)) => {
                let key = spec.key.clone();
                spawn_blocking(move || SelectorFile::read(&folder, &key).ok().flatten()).await?
            }
            None if self.publishes => self.released_selector(&spec.channel, &spec.key).await?,
            None => None,
        };
        let Some(selector) = selector else { return Ok(None) };
        let Some(file) = self.wisdom_of(&mut *self.db.connection().await?, spec).await? else {
            return Ok(None);
        };
        let Some((kind, _)) = file.lookup(&spec.class.name, spec.size) else { return Ok(None) };
        let picked = selector.select(&spec.class.name, spec.size, kind);
        Ok(picked.and_then(|config| selector.in_order_of(&spec.parameters, config)))
    }
}

impl Study<'_> {
    /// What the wisdom says now, and then what the job names and what the selector picks.
    pub(super) async fn incumbents(&mut self) -> Result<Vec<Config>> {
        let plan = self.plan;
        let file = self.coordinator.wisdom_of(&mut self.tx, &plan.spec).await?;
        self.progress.incumbent = file.and_then(|file| incumbent_in(&file, plan, &self.progress));
        let others = plan.named_incumbent.iter().chain(&plan.selected);
        let named = others.filter_map(|config| valid(&plan.domain, config));
        Ok(self.progress.incumbent.iter().cloned().chain(named).collect())
    }
}
