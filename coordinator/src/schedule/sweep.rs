//! What a coordinator does unasked. Several coordinators may do it at once.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::study::Study;
use crate::Coordinator;
use crate::db::{clock, shards, slots};
use crate::error::Result;

pub(crate) const INTERVAL: Duration = Duration::from_secs(1);
const REPAIR_INTERVAL: Duration = Duration::from_secs(3600);

impl Coordinator {
    /// Runs the background tasks side by side, so that a slow object store does not delay the expiry of leases.
    pub(crate) async fn keep_sweeping(&self) {
        tokio::join!(
            self.keep_settling(),
            self.keep_expiring(),
            self.keep_retuning(),
            self.keep_announcing(),
            self.keep_tending(),
            self.stopping.run_until_cancelled(self.db.keep_on_primary())
        );
    }

    async fn keep_settling(&self) {
        let mut repaired = None::<Instant>;
        loop {
            let began = Instant::now();
            // A coordinator may have died between writing to `latest/` and noting it.
            if repaired.is_none_or(|when| when.elapsed() > REPAIR_INTERVAL)
                && self.distrust_latest().await.is_ok()
            {
                repaired = Some(began);
            }
            if let Err(error) = self.settle_all().await {
                tracing::warn!(%error, "cannot settle jobs");
                self.note_storage_failure(error.storage_failure());
            }
            // However often it is asked for, updating the jobs' states takes at most a fifth of the time.
            let rest = async {
                sleep(INTERVAL.min(4 * began.elapsed())).await;
                timeout(INTERVAL, self.sweep_now.notified()).await
            };
            if self.stopping.run_until_cancelled(rest).await.is_none() {
                return;
            }
        }
    }

    async fn keep_expiring(&self) {
        // Workers cannot renew their leases during an outage, so no lease runs out until a whole lease's length after
        // one.
        let mut reachable_since = Instant::now();
        let mut last_reading_ms = None;
        loop {
            let began = Instant::now();
            if self.stopping.run_until_cancelled(sleep(INTERVAL.min(self.lease / 4))).await.is_none() {
                return;
            }
            let reached = self.follow_clock(&mut last_reading_ms).await;
            if reached.is_err() || began.elapsed() > self.lease / 2 {
                reachable_since = Instant::now();
            } else if reachable_since.elapsed() > self.lease
                && let Err(error) = self.expire().await
            {
                tracing::warn!(%error, "cannot expire leases");
            }
        }
    }

    /// Reads the database's clock. If that has stepped back, whatever waits for it would wait that much longer.
    async fn follow_clock(&self, last_reading_ms: &mut Option<i64>) -> Result<()> {
        let mut db = self.db.connection().await?;
        let before_ms = match *last_reading_ms {
            Some(reading) => reading,
            None => clock::latest_stamp_ms(&mut db).await?,
        };
        let now_ms = clock::now_ms(&mut db).await?;
        if now_ms < before_ms {
            tracing::warn!(seconds = (before_ms - now_ms) / 1000, "the database's clock has stepped back");
            clock::bring_deadlines_forward(&mut db, now_ms, self.lease).await?;
        }
        *last_reading_ms = Some(now_ms);
        Ok(())
    }

    async fn expire(&self) -> Result<()> {
        let mut db = self.db.connection().await?;
        slots::remove_silent(&mut db, self.lease).await?;
        let expired = shards::expired(&mut db).await?;
        drop(db);
        for held in expired {
            let plan = self.plan(held.study).await?;
            let mut study = Study::lock(self, &plan).await?;
            if let Some(shard) = study.leased(held.lease).await? {
                tracing::info!(study = %held.study, shard = %shard.id, attempt = shard.attempt, "a lease has run out");
                self.metrics.expired_leases.inc();
                study.note_loss(shard).await?;
            }
            study.commit().await?;
        }
        Ok(())
    }
}
