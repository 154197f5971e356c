//! What this coordinator tells Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tunefleet_shared::wire::RunRequest;

use crate::Coordinator;
use crate::db::{channels, jobs, pools, schedules, slots};
use crate::error::Result;

type Labels = [(&'static str, String); 2];

pub(crate) struct Metrics {
    pub requests: Family<Labels, Histogram, fn() -> Histogram>,
    pub trials: Counter,
    pub leases: Counter,
    pub expired_leases: Counter,
    pub devices: Gauge,
    pub running_jobs: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            trials: Counter::default(),
            leases: Counter::default(),
            expired_leases: Counter::default(),
            devices: Gauge::default(),
            running_jobs: Gauge::default(),
        }
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("request_seconds", "Requests by route and status", self.requests.clone());
        registry.register("trials", "Trials that this coordinator stored", self.trials.clone());
        registry.register("leases", "Shards that this coordinator leased", self.leases.clone());
        registry.register(
            "expired_leases",
            "Leases that this coordinator found run out",
            self.expired_leases.clone(),
        );
        registry.register("devices", "Healthy devices in the fleet", self.devices.clone());
        registry.register("running_jobs", "Jobs that have not ended", self.running_jobs.clone());
    }
}

/// Gauges with any labels, which are read from the database for each scrape.
type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Gauges {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

fn add(gauges: &Gauges, labels: &[(&'static str, &str)], value: i64) {
    gauges.get_or_create(&labels.iter().map(|&(name, text)| (name, text.to_owned())).collect()).inc_by(value);
}

impl Coordinator {
    /// The process's own metrics are there even while the database is down.
    pub(crate) async fn render_metrics(&self) -> String {
        let mut registry = Registry::with_prefix("tunefleet");
        self.metrics.register(&mut registry);
        let from_database = async {
            self.register_channels(&mut registry).await?;
            self.register_devices(&mut registry).await?;
            self.register_schedules(&mut registry).await
        };
        if let Err(error) = from_database.await {
            tracing::warn!(%error, "some metrics are left out");
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("writing to a string cannot fail");
        text
    }

    async fn register_channels(&self, registry: &mut Registry) -> Result<()> {
        let finished = gauges(registry, "finished_jobs", "Jobs that have finished, by outcome");
        let failed = gauges(registry, "failed_studies", "Studies of finished jobs that left no record");
        let slower = gauges(
            registry,
            "slower_studies",
            "Studies of finished jobs that were slower than the channel's record",
        );
        let latest = gauges(registry, "latest_release", "The number of the channel's latest release");
        let held = gauges(registry, "held", "1 while a rollback holds back the channel's releases");
        let mut db = self.db.connection().await?;
        for channel in channels::all(&mut db).await? {
            let label = [("channel", channel.name.as_str())];
            add(&latest, &label, channel.latest.unwrap_or(0));
            add(&held, &label, channel.held.into());
            // A series that starts at 0 lets an alert see its first rise.
            add(&failed, &label, 0);
            add(&slower, &label, 0);
        }
        for totals in jobs::totals(&mut db).await? {
            let label = ("channel", totals.channel.as_str());
            add(&finished, &[label, ("outcome", &totals.outcome.replace(' ', "_"))], totals.jobs);
            add(&failed, &[label], totals.failed_studies);
            add(&slower, &[label], totals.slower_studies);
        }
        Ok(())
    }

    async fn register_devices(&self, registry: &mut Registry) -> Result<()> {
        let out_of_service =
            gauges(registry, "unavailable_devices", "Connected devices that get no work, by cause");
        let workers = gauges(registry, "pool_workers", "The pool's workers that are connected");
        let queued = gauges(registry, "pool_queued", "The pool's requests whose worker has not come yet");
        let failing = gauges(registry, "pool_failing", "1 while the pool gets no worker");
        let mut db = self.db.connection().await?;
        let fleet = slots::fleet(&mut db).await?;
        for (cause, drained) in [("quarantined", false), ("drained", true)] {
            let count =
                fleet.iter().filter(|known| known.quarantine.is_some() && known.drained == drained).count();
            add(&out_of_service, &[("cause", cause)], count as i64);
        }
        for pool in pools::all(&mut db).await? {
            let label = [("pool", pool.name.as_str())];
            add(&workers, &label, pool.workers() as i64);
            add(&queued, &label, pool.queued() as i64);
            add(&failing, &label, pool.error.is_some().into());
        }
        Ok(())
    }

    async fn register_schedules(&self, registry: &mut Registry) -> Result<()> {
        let stale =
            gauges(registry, "stale_studies", "The schedule's stale studies that are not being tuned");
        let failed =
            gauges(registry, "schedule_failed_studies", "The schedule's studies that failed last time");
        let superseded = gauges(
            registry,
            "superseded_problems",
            "The schedule's problems of which the channel has a newer version",
        );
        let rows = schedules::all(&mut *self.db.connection().await?, None).await?;
        for row in &rows {
            let labels = [("channel", row.channel().as_str()), ("schedule", &row.schedule.name)];
            for (gauges, only_failed) in [(&stale, false), (&failed, true)] {
                let (studies, _) = self
                    .stale_studies(row, RunRequest { failed: only_failed, ..RunRequest::default() })
                    .await?;
                add(gauges, &labels, studies.len() as i64);
            }
            let problems = self.schedule_status(row).await?.problems;
            add(&superseded, &labels, problems.iter().filter(|problem| problem.superseded).count() as i64);
        }
        Ok(())
    }
}
