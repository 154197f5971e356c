//! Asks Slurm and Kubernetes for workers while work waits. Placing and stopping them is the engine's job.
//!
//! A request is in the database before its engine hears of it, and until the engine has dropped it.
//! So any coordinator can take over from another, at any moment.

mod config;
pub(crate) mod demand;
mod engine;
mod kubernetes;
mod slurm;

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tunefleet_shared::Digest;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{JobStatus, PoolRequest, RequestStage};

pub use self::config::{Kubernetes, OWN_COMMAND, Pool, Slurm};
use self::engine::Engine;
use crate::db::pools::{self, Terms, Turn};
use crate::db::slots;
use crate::policy::demand::{back_off, queue_length};
use crate::schedule::sweep::INTERVAL;
use crate::{Coordinator, new_secret};

/// The longest that one coordinator has a pool to itself.
const TURN: Duration = Duration::from_secs(60);
const MAX_NOTE_CHARS: usize = 1000;

impl Coordinator {
    pub(crate) async fn register_pools(&self) -> anyhow::Result<()> {
        let mut db = self.db.connection().await?;
        if !self.publishes && !self.pools.is_empty() {
            pools::forget_all(&mut db).await?;
        }
        for (name, pool) in &self.pools {
            let terms = Terms { engine: pool.engine(), max_workers: pool.max_workers };
            pools::register(&mut db, name, pool.placement(), &terms).await?;
        }
        Ok(())
    }

    /// Why a job that has only pools to rely on cannot go on: each is either of no use to it, or has
    /// failed three times in a row.
    pub async fn dead_end(&self, job: &JobStatus) -> anyhow::Result<Option<String>> {
        let mut db = self.db.connection().await?;
        if job.waiting.is_empty() || !slots::platforms(&mut db).await?.is_empty() {
            return Ok(None);
        }
        let (failing, mut errors) = (pools::failing(&mut db, 3).await?, Vec::new());
        for pool in pools::all(&mut db).await? {
            if failing.contains(&pool.name) {
                errors.push(format!("{} gives no worker: {}", pool.name, pool.error.unwrap_or_default()));
            } else if !pool.requests.is_empty()
                || demand::lacking(&mut db, &pool, Millis(f64::MAX)).await? > 0
            {
                return Ok(None);
            }
        }
        Ok(Some(if errors.is_empty() { &job.waiting } else { &errors }.join("; ")))
    }

    pub(crate) async fn keep_tending(&self) {
        let tend = async |(name, pool)| {
            let Some(engine) = Engine::of(name, pool) else { return };
            let tender = Tender { coordinator: self, name, pool, engine };
            // A private coordinator lives for one job. No later one will take over its requests, and requests from
            // before are of no use to it.
            tender.dismiss_if_private().await;
            let mut pause = Duration::ZERO;
            while self.stopping.run_until_cancelled(sleep(pause)).await.is_some() {
                if let Err(error) = tender.take_turn().await {
                    tracing::warn!(pool = name, "cannot see to the pool: {error:#}");
                }
                pause = INTERVAL.min(pool.poll.to_duration());
            }
            tender.dismiss_if_private().await;
        };
        join_all(self.pools.iter().map(|(name, pool)| (name.as_str(), pool)).map(tend)).await;
        if !self.publishes && !self.pools.is_empty() {
            drop(async { pools::forget_all(&mut *self.db.connection().await?).await }.await);
        }
    }
}

struct Tender<'a> {
    coordinator: &'a Coordinator,
    name: &'a str,
    pool: &'a Pool,
    engine: Engine<'a>,
}

impl Tender<'_> {
    async fn db(&self) -> crate::error::Result<sqlx::pool::PoolConnection<sqlx::Any>> {
        self.coordinator.db.connection().await
    }

    async fn take_turn(&self) -> anyhow::Result<()> {
        let claimed = pools::claim(&mut *self.db().await?, self.name, TURN.as_millis() as i64).await?;
        let (Some(turn), began) = (claimed, Instant::now()) else { return Ok(()) };
        let tended = timeout(TURN - 5 * INTERVAL, self.tend(&turn)).await;
        let (poll, mut db) = (self.pool.poll.to_duration(), self.db().await?);
        if let Err(error) = tended.unwrap_or_else(|_| Err(anyhow!("its engine does not answer"))) {
            let (error, wait) = (one_line(&format!("{error:#}")), back_off(poll, turn.failures));
            tracing::warn!(pool = self.name, error, "the pool fails");
            pools::note_failure(&mut db, self.name, &error, wait.as_millis() as i64).await?;
        }
        // While no request is out, a turn does not call Slurm or Kubernetes, so the next may come sooner.
        let is_quiet = pools::requests(&mut db, self.name).await?.is_empty();
        let rest = if is_quiet { poll.min(10 * began.elapsed()) } else { poll };
        Ok(pools::end_turn(&mut db, self.name, rest.as_millis() as i64).await?)
    }

    async fn tend(&self, turn: &Turn) -> anyhow::Result<()> {
        let disappointment = self.follow_requests().await?;
        let mut db = self.db().await?;
        let all = pools::all(&mut db).await?;
        let status = all.iter().find(|pool| pool.name == self.name).context("it is not registered")?;
        let probes = usize::from(demand::needs_probe(&mut db, status, self.pool.probe_every).await?);
        let lacking = demand::lacking(&mut db, status, self.pool.work_per_worker).await?.max(probes);
        if lacking == 0 && status.error.is_some() && status.workers() == 0 {
            pools::forgive(&mut db, self.name).await?;
        }
        drop(db);
        if let Some(reason) = disappointment.filter(|_| lacking > 0) {
            anyhow::bail!(reason);
        }
        let wanted = queue_length(lacking, status.workers(), self.pool.max_workers, self.pool.max_queued);
        for request in status.requests.iter().filter(|own| own.stage == RequestStage::Queued).skip(wanted) {
            self.withdraw(&request.name).await?;
        }
        if !turn.is_backing_off {
            for _ in status.queued()..wanted {
                self.ask().await?;
            }
        }
        Ok(())
    }

    /// Brings the requests up to date. Returns what became of one that ended without doing any work.
    async fn follow_requests(&self) -> anyhow::Result<Option<String>> {
        let requests = pools::requests(&mut *self.db().await?, self.name).await?;
        if requests.is_empty() {
            return Ok(None);
        }
        let (listing, mut disappointment) = (self.engine.list().await?, None);
        // Read again, since a worker may have come and gone meanwhile.
        let requests = pools::requests(&mut *self.db().await?, self.name).await?;
        for PoolRequest { name, stage, note } in requests {
            match listing.get(&name).map(|news| one_line(news)) {
                // A request that was never confirmed may lack its token, so it is of no use.
                Some(_) if stage == RequestStage::Asking => self.withdraw(&name).await?,
                Some(news) if news != note => pools::set_note(&mut *self.db().await?, &name, &news).await?,
                Some(_) => {}
                None => {
                    let last_words = self.engine.clean_up(&name).await?;
                    pools::remove_request(&mut *self.db().await?, &name).await?;
                    tracing::info!(pool = self.name, request = name, "a request has ended");
                    disappointment = disappointment.or(match stage {
                        RequestStage::Queued => {
                            Some(format!("a worker ended before it connected: {last_words}"))
                        }
                        RequestStage::Connected => {
                            Some(format!("a worker ended without taking any work: {last_words}"))
                        }
                        _ => None,
                    });
                }
            }
        }
        Ok(disappointment)
    }

    async fn ask(&self) -> anyhow::Result<()> {
        let (request, token) = (format!("tunefleet-{:016x}", rand::random::<u64>()), new_secret());
        pools::add_request(&mut *self.db().await?, self.name, &request, Digest::of_bytes(token.as_bytes()))
            .await?;
        self.engine.ask(&request, &token).await?;
        pools::advance(&mut *self.db().await?, &request, RequestStage::Queued).await?;
        tracing::info!(pool = self.name, request, "a worker is asked for");
        Ok(())
    }

    async fn withdraw(&self, request: &str) -> anyhow::Result<()> {
        self.engine.withdraw(request).await?;
        pools::advance(&mut *self.db().await?, request, RequestStage::Withdrawn).await?;
        tracing::info!(pool = self.name, request, "a request is withdrawn");
        Ok(())
    }

    async fn dismiss_if_private(&self) {
        let dismiss = async {
            let requests = pools::requests(&mut *self.db().await?, self.name).await?;
            for request in requests {
                self.engine.withdraw(&request.name).await?;
                self.engine.clean_up(&request.name).await?;
                pools::remove_request(&mut *self.db().await?, &request.name).await?;
            }
            anyhow::Ok(())
        };
        if !self.coordinator.publishes
            && let Err(error) = dismiss.await
        {
            tracing::warn!(
                pool = self.name,
                "cannot withdraw its requests; their workers exit when idle: {error:#}"
            );
        }
    }
}

/// An engine's words, fit for a status line and for any database.
fn one_line(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(MAX_NOTE_CHARS).collect()
}
