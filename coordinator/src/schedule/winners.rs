//! Merges winners into the wisdom files that the next release will hold.

use tunefleet_shared::Invalid;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::space::Config;
use tunefleet_shared::wire::Delivery;
use tunefleet_shared::wisdom::{Merge, Record, WisdomFile, file_name};

use super::study::Study;
use crate::catalog::Plan;
use crate::db::{Connection, jobs, releases, studies, wisdom};
use crate::error::Result;
use crate::store::paths;

fn parse_wisdom(plan: &Plan, text: &str) -> Result<WisdomFile, Invalid> {
    WisdomFile::parse_for(text, &plan.spec.key, &plan.space, &Objective::label(plan.spec.objective.as_ref()))
}

/// The configuration in use today, if it is valid: the one that the job names, or else the published one.
pub(super) async fn incumbent(db: &mut Connection, plan: &Plan, publishes: bool) -> Result<Option<Config>> {
    let spec = &plan.spec;
    let mut incumbent =
        jobs::submission(db, plan.job).await?.entries[plan.entry].incumbents.remove(&spec.class.name);
    if incumbent.is_none() && publishes {
        let text = wisdom::read(db, &file_name(&spec.key)).await?;
        let all =
            parse_wisdom(plan, &text).map(|file| file.incumbents(spec.size, &plan.space)).unwrap_or_default();
        incumbent = all.into_iter().find(|(device, _)| *device == spec.class.name).map(|(_, config)| config);
    }
    Ok(incumbent
        .and_then(|config| plan.domain.unpinned_point(&config))
        .map(|point| plan.domain.config(&point)))
}

impl Study<'_> {
    /// In the transaction of the verdict, so that no winner lacks its record.
    pub(super) async fn merge_winner(&mut self) -> Result<()> {
        let plan = self.plan;
        let status = studies::status(plan.job, plan.id, plan.entry, plan.spec.clone(), self.progress.clone());
        let Some(record) = Record::of(&status).filter(|_| self.coordinator.publishes) else { return Ok(()) };
        let name = file_name(&plan.spec.key);
        let held = releases::lock_head(&mut self.tx).await?.held;
        let text = wisdom::read(&mut self.tx, &name).await?;
        let merge = match parse_wisdom(plan, &text) {
            Err(reason) => Merge::Refused(reason.0),
            Ok(mut file) => {
                let mut merge = file.merge(&plan.space, &record);
                if let Merge::Written(remarks) = &mut merge {
                    remarks.extend(held.then(|| {
                        "a rollback holds it back; `tunefleet wisdom rollback --release` publishes it".into()
                    }));
                    file.sort();
                    wisdom::write(&mut self.tx, &name, &file.to_string()).await?;
                }
                merge
            }
        };
        self.progress.delivery = Some(Delivery { file: paths::latest(&name).to_string(), merge });
        Ok(())
    }
}
