//! Merges winners into the wisdom files that the next release will hold.

use tunefleet_shared::Invalid;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::wire::Delivery;
use tunefleet_shared::wisdom::{Merge, Record, WisdomFile, file_name};

use super::study::Study;
use crate::catalog::Plan;
use crate::db::{releases, studies, wisdom};
use crate::error::Result;
use crate::store::paths;

fn parse_wisdom(plan: &Plan, text: &str) -> Result<WisdomFile, Invalid> {
    WisdomFile::parse_for(text, &plan.spec.key, &plan.space, &Objective::label(plan.spec.objective.as_ref()))
}

impl Study<'_> {
    /// In the transaction of the verdict, so that no winner lacks its record.
    pub(super) async fn merge_winner(&mut self) -> Result<()> {
        let plan = self.plan;
        let status = studies::status(plan.job, plan.id, plan.entry, plan.spec.clone(), self.progress.clone());
        let Some(record) = Record::of(&status).filter(|_| self.coordinator.publishes) else { return Ok(()) };
        let record = Record { is_forced: plan.spec.settings.force, ..record };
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
