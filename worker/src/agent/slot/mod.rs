//! One device at work. Four loops run side by side: one leases shards and starts their builds,
//! one measures, one delivers trials, and one keeps the leases alive.

mod shard;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tunefleet_client::{Client, ClientError, persist};
use tunefleet_shared::wire::{Allocation, Finding, Heartbeat, JobId, Lease, LeaseRequest, Report, SlotId};

use self::shard::Work;
use super::downloads::Downloads;
use super::exit_policy::ExitPolicy;
use super::ledger::Ledger;
use super::lookahead::Backlog;
use super::outbox::Outbox;
use crate::backends::host_name;
use crate::worker_device::WorkerDevice;

/// How long the coordinator may hold a request for work open. Proxies tend to cut one off after 30 s.
const LEASE_WAIT: Duration = Duration::from_secs(20);
/// How long a stopping slot tries to deliver. It fits in the grace period that schedulers give.
const HAND_BACK_LIMIT: Duration = Duration::from_secs(5);

/// What all of a worker's slots use.
pub(super) struct Services {
    pub client: Client,
    pub downloads: Downloads,
    pub ledger: Arc<Ledger>,
    pub exit_policy: ExitPolicy,
}

/// A shard from its lease until its last report is acknowledged.
struct Held {
    revoked: CancellationToken,
    backlog: Backlog,
    /// It has no configurations, and only asks for this machine's environment.
    is_probe: bool,
}

fn change_backlog(
    held: &watch::Sender<HashMap<Lease, Held>>,
    lease: Lease,
    change: impl FnOnce(&mut Backlog),
) {
    held.send_modify(|held| held.get_mut(&lease).map_or((), |shard| change(&mut shard.backlog)));
}

pub(super) struct Slot<D> {
    id: SlotId,
    services: Arc<Services>,
    device: Arc<D>,
    findings: Vec<Finding>,
    held: watch::Sender<HashMap<Lease, Held>>,
    outbox: Outbox,
    quarantined: AtomicBool,
    /// How many screening trials go to the device in its next request.
    batch: AtomicUsize,
}

impl<D: WorkerDevice> Slot<D> {
    pub(super) async fn announce(
        services: Arc<Services>,
        device: D,
        findings: Vec<Finding>,
    ) -> Result<Self, ClientError> {
        // The number is small enough for any JSON reader to keep exact.
        let id = SlotId(rand::random_range(1..1 << 53));
        let outbox = Outbox::new(device.device());
        let slot = Self {
            id,
            services,
            device: Arc::new(device),
            findings,
            held: watch::Sender::default(),
            outbox,
            quarantined: false.into(),
            batch: 1.into(),
        };
        slot.heartbeat().await?;
        Ok(slot)
    }

    pub(super) async fn run(self, job: Option<JobId>, stop: CancellationToken) -> anyhow::Result<()> {
        let (queue, queued) = mpsc::unbounded_channel();
        let result = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            Err(error) = self.keep_alive() => Err(error.into()),
            Err(error) = self.keep_delivering() => Err(error.into()),
            Err(error) = self.keep_leasing(job, queue) => Err(error.into()),
            () = self.keep_measuring(queued) => Ok(()),
        };
        self.outbox.drop_fresh_failures();
        let hand_back = async {
            while self.deliver().await? {}
            self.services.client.leave(self.id).await
        };
        if !matches!(timeout(HAND_BACK_LIMIT, hand_back).await, Ok(Ok(()))) && result.is_ok() {
            tracing::warn!("cannot hand back unfinished work; it is re-issued when its lease runs out");
        }
        result
    }

    fn holding(&self) -> Vec<Lease> {
        self.held.borrow().keys().copied().collect()
    }

    fn revoke(&self, leases: &[Lease]) {
        let held = self.held.borrow();
        leases.iter().filter_map(|lease| held.get(lease)).for_each(|shard| shard.revoked.cancel());
    }

    /// Announces the device and extends its leases. Returns the time until the next heartbeat is due.
    async fn heartbeat(&self) -> Result<Duration, ClientError> {
        let host = host_name();
        let send = || async {
            let heartbeat = Heartbeat {
                host: host.clone(),
                device: self.device.device().clone(),
                holding: self.holding(),
                findings: self.findings.clone(),
            };
            self.services.client.heartbeat(self.id, &heartbeat).await
        };
        let reply = persist(send).await?;
        self.revoke(&reply.revoked);
        if !self.quarantined.swap(reply.quarantine.is_some(), Ordering::Relaxed)
            && let Some(reason) = &reply.quarantine
        {
            tracing::warn!(uuid = self.device.device().uuid, reason, "the device is quarantined");
        }
        Ok(reply.interval_ms.to_duration())
    }

    async fn keep_alive(&self) -> Result<Infallible, ClientError> {
        loop {
            sleep(self.heartbeat().await?).await;
        }
    }

    async fn keep_leasing(
        &self,
        job: Option<JobId>,
        queue: mpsc::UnboundedSender<Work<D>>,
    ) -> Result<Infallible, ClientError> {
        let width = self.device.build_width();
        let has_room = |held: &HashMap<Lease, Held>| {
            let mut all = Backlog::default();
            for Held { backlog, .. } in held.values() {
                all.unmeasured += backlog.unmeasured.max(1);
                all.unbuilt += backlog.unbuilt;
                all.learns |= backlog.learns;
                all.is_shared |= backlog.is_shared;
                all.device_waits |= backlog.device_waits;
            }
            all.has_room(width, self.batch.load(Ordering::Relaxed))
        };
        loop {
            drop(self.held.subscribe().wait_for(has_room).await);
            let ask = || async {
                let request = LeaseRequest {
                    width,
                    holding: self.holding(),
                    job,
                    wait_ms: LEASE_WAIT.into(),
                    surveys: true,
                };
                let backlog = self.held.borrow().values().map(|shard| shard.backlog.unmeasured).sum();
                let allocation = Allocation { time_left_ms: self.services.exit_policy.time_left(), backlog };
                self.services.client.lease_within(self.id, &request, allocation).await
            };
            match persist(ask).await {
                Ok(Some(shard)) => {
                    let revoked = CancellationToken::new();
                    let alone = shard.alone;
                    let held = Held {
                        revoked: revoked.clone(),
                        backlog: Backlog {
                            unmeasured: shard.configs.len(),
                            learns: shard.brief.learns,
                            is_shared: shard.brief.yardstick.is_some(),
                            ..Backlog::default()
                        },
                        is_probe: shard.configs.is_empty(),
                    };
                    self.held.send_modify(|all| drop(all.insert(shard.lease, held)));
                    drop(self.held.subscribe().wait_for(|held| !alone || held.len() == 1).await);
                    drop(queue.send(self.prepare(shard, revoked).await));
                    drop(self.held.subscribe().wait_for(|held| !alone || held.is_empty()).await);
                }
                Ok(None) => {}
                // The coordinator took this slot for dead.
                Err(error) if error.is_not_found() => sleep(self.heartbeat().await? / 100).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn keep_delivering(&self) -> Result<Infallible, ClientError> {
        loop {
            self.outbox.due().await;
            self.deliver().await?;
        }
    }

    /// Sends the oldest report, if there is one.
    async fn deliver(&self) -> Result<bool, ClientError> {
        let Some((report, last)) = self.outbox.oldest() else { return Ok(false) };
        let is_probe = self.held.borrow().get(&report.lease).is_some_and(|held| held.is_probe);
        if is_probe || report != Report::empty(&report.device, report.lease) {
            match persist(|| self.services.client.report(&report)).await {
                Ok(reply) => self.revoke(&reply.revoked),
                Err(error) if error.is_not_found() => self.revoke(&[report.lease]),
                Err(error) => return Err(error),
            }
        }
        self.outbox.remove_oldest();
        if last {
            self.held.send_modify(|held| drop(held.remove(&report.lease)));
        }
        Ok(true)
    }
}
