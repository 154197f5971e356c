//! What this coordinator tells Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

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

    pub(crate) fn render(&self) -> String {
        let mut registry = Registry::with_prefix("tunefleet");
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
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("writing to a string cannot fail");
        text
    }
}
