//! Trials that the coordinator has not acknowledged yet, packed into reports.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;
use tunefleet_shared::trial::{Millis, Trial};
use tunefleet_shared::wire::{Lease, Report};

/// Keeps a report with the longest reasons or the most samples within the coordinator's limit.
const FULL: usize = 256;

struct Parcel {
    report: Report,
    /// Nothing more goes in: a report that is sent again must be the same.
    sealed: bool,
    /// It ends its shard.
    last: bool,
}

#[derive(Default)]
pub(super) struct Outbox(watch::Sender<VecDeque<Parcel>>);

impl Outbox {
    pub(super) fn add(&self, lease: Lease, mut trials: Vec<Trial>, spent: Millis) {
        self.fill(lease, |parcel| {
            parcel.report.trials.append(&mut trials);
            parcel.report.spent_ms.0 += spent.0;
            parcel.sealed = parcel.report.trials.len() >= FULL;
        });
    }

    pub(super) fn close(&self, lease: Lease, fault: Option<String>) {
        self.fill(lease, |parcel| (parcel.report.fault, parcel.sealed, parcel.last) = (fault, true, true));
    }

    fn fill(&self, lease: Lease, change: impl FnOnce(&mut Parcel)) {
        self.0.send_modify(|parcels| {
            let mut parcel = parcels.pop_back_if(|parcel| !parcel.sealed).unwrap_or_else(|| {
                let report = Report { lease, trials: Vec::new(), spent_ms: Millis(0.0), fault: None };
                Parcel { report, sealed: false, last: false }
            });
            change(&mut parcel);
            parcels.push_back(parcel);
        });
    }

    /// Waits until a report is complete, or has waited for `interval`.
    pub(super) async fn due(&self, interval: Duration) {
        let mut parcels = self.0.subscribe();
        drop(parcels.wait_for(|parcels| !parcels.is_empty()).await);
        let sealed = parcels.wait_for(|parcels| parcels.front().is_some_and(|parcel| parcel.sealed));
        drop(tokio::time::timeout(interval, sealed).await);
    }

    /// The oldest report, and whether it ends its shard. It stays until it is removed.
    pub(super) fn oldest(&self) -> Option<(Report, bool)> {
        let mut oldest = None;
        self.0.send_modify(|parcels| {
            oldest = parcels.front_mut().map(|parcel| {
                parcel.sealed = true;
                (parcel.report.clone(), parcel.last)
            });
        });
        oldest
    }

    pub(super) fn remove_oldest(&self) {
        self.0.send_modify(|parcels| drop(parcels.pop_front()));
    }
}
