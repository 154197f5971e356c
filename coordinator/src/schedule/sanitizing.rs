//! Has a would-be winner run under the sanitizers, and passes over it if they find an error.

use tunefleet_shared::trial::{Outcome, Stage, Trial};
use tunefleet_shared::wire::Verdict;

use super::study::Study;
use crate::error::Result;

/// Each rejection costs new finals and a slow run. After this many, the error is likely in all configurations.
const MAX_REJECTIONS: usize = 64;

impl Study<'_> {
    pub(super) async fn start_sanitizing(&mut self, winner: Trial, mut others: Vec<Trial>) -> Result<()> {
        self.add_shard(Stage::Finals, vec![winner.config.clone()], None).await?;
        others.insert(0, winner);
        self.progress.awaiting_sanitizers = Some(others);
        Ok(())
    }

    /// `finals` has the would-be winner first, and `sanitized` says how it has done.
    pub(super) async fn take_sanitized(
        &mut self,
        mut finals: Vec<Trial>,
        sanitized: Trial,
        device: &str,
    ) -> Result<()> {
        match (sanitized.outcome, &mut finals[0].outcome) {
            (Outcome::Ok(run), Outcome::Ok(timing)) if run.sanitized => {
                timing.sanitized = true;
                self.judge_finals(finals, device, false).await
            }
            (Outcome::Ok(_), _) => {
                self.end(Verdict::NoWinner("the worker has not run the sanitizers".into())).await
            }
            (rejection @ Outcome::Failed(_), outcome) => {
                *outcome = rejection;
                self.disqualify_failed(finals);
                self.progress.sanitizer_rejections += 1;
                // The others may have had few samples, once they were clearly slower than the one that is out now.
                if self.progress.sanitizer_rejections < MAX_REJECTIONS {
                    self.repeat_finals().await
                } else {
                    self.end_without_winner().await
                }
            }
        }
    }
}
