//! Trials that the coordinator has not acknowledged yet, packed into reports.

use std::collections::VecDeque;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tunefleet_shared::trial::{Millis, Trial};
use tunefleet_shared::wire::{Report, Shard};

/// Keeps a report with the longest reasons or the most samples within the coordinator's limit.
const FULL: usize = 256;

struct Parcel {
    report: Report,
    /// Nothing more goes in: a report that is sent again must be the same.
    sealed: bool,
    /// It ends its shard.
    last: bool,
    due: Instant,
}

pub(super) struct Outbox {
    device: String,
    parcels: watch::Sender<VecDeque<Parcel>>,
}

impl Outbox {
    pub(super) fn new(device: String) -> Self {
        Self { device, parcels: watch::Sender::default() }
    }

    pub(super) fn add(&self, shard: &Shard, mut trials: Vec<Trial>, spent: Millis) {
        self.fill(shard, |parcel| {
            parcel.report.trials.append(&mut trials);
            parcel.report.spent_ms.0 += spent.0;
            parcel.sealed = parcel.report.trials.len() >= FULL;
        });
    }

    pub(super) fn close(&self, shard: &Shard, fault: Option<String>) {
        self.fill(shard, |parcel| (parcel.report.fault, parcel.sealed, parcel.last) = (fault, true, true));
    }

    fn fill(&self, shard: &Shard, change: impl FnOnce(&mut Parcel)) {
        self.parcels.send_modify(|parcels| {
            let mut parcel = parcels.pop_back_if(|parcel| !parcel.sealed).unwrap_or_else(|| {
                let report = Report {
                    device: self.device.clone(),
                    lease: shard.lease,
                    trials: Vec::new(),
                    spent_ms: Millis(0.0),
                    fault: None,
                };
                Parcel {
                    report,
                    sealed: false,
                    last: false,
                    due: Instant::now() + shard.report_ms.to_duration(),
                }
            });
            change(&mut parcel);
            parcels.push_back(parcel);
        });
    }

    /// Waits until a report is complete, or has waited as long as its shard allows.
    pub(super) async fn due(&self) {
        let mut parcels = self.parcels.subscribe();
        let Ok(due) = parcels.wait_for(|parcels| !parcels.is_empty()).await.map(|parcels| parcels[0].due)
        else {
            return;
        };
        drop(
            timeout_at(due, parcels.wait_for(|parcels| parcels.front().is_some_and(|parcel| parcel.sealed)))
                .await,
        );
    }

    /// The oldest report, and whether it ends its shard. It stays until it is removed.
    pub(super) fn oldest(&self) -> Option<(Report, bool)> {
        let mut oldest = None;
        self.parcels.send_modify(|parcels| {
            oldest = parcels.front_mut().map(|parcel| {
                parcel.sealed = true;
                (parcel.report.clone(), parcel.last)
            });
        });
        oldest
    }

    pub(super) fn remove_oldest(&self) {
        self.parcels.send_modify(|parcels| drop(parcels.pop_front()));
    }
}
