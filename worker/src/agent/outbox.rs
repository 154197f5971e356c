//! Trials that the coordinator has not acknowledged yet, packed into reports.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::trial::{Millis, Stage, Trial};
use tunefleet_shared::wire::{Report, Shard, Skipped};

use super::lookahead::MAX_BATCH;

/// With this many trials and one more batch, a report with the longest reasons or the most samples is still within
/// the coordinator's limit.
const MAX_TRIALS: usize = 256 - MAX_BATCH;
/// Slurm and systemd end a worker by signalling all of its processes, and a compiler or an executor
/// may die first. So a failure counts only once the worker has outlived it by this much.
const SETTLING: Duration = Duration::from_millis(100);

/// What has been learnt of some of a shard's configurations. [`Report`] explains the fields.
#[derive(Default)]
pub(super) struct Findings {
    pub trials: Vec<Trial>,
    pub evidence: Vec<Trial>,
    pub skipped: Vec<Skipped>,
    pub spent: Millis,
}

/// A signal from outside is never taken for a crash or a wrong output, but it can cause any other failure.
fn may_be_due_to_a_signal(trial: &Trial) -> bool {
    trial.outcome.failure().is_some_and(|failure| !failure.is_misbehaviour())
}

struct PendingReport {
    report: Report,
    stage: Stage,
    /// Whether it has been sent. Nothing more goes in then, since a report that is sent again must be the same.
    sealed: bool,
    /// Whether it is the last report of its shard.
    last: bool,
    due: Instant,
    /// When its last failure counts.
    settled: Instant,
}

pub(super) struct Outbox {
    device: String,
    settling: Duration,
    reports: watch::Sender<VecDeque<PendingReport>>,
}

impl Outbox {
    pub(super) fn new(device: &Device) -> Self {
        let settling = if device.class.is_simulated() { Duration::ZERO } else { SETTLING };
        Self { device: device.uuid.clone(), settling, reports: watch::Sender::default() }
    }

    pub(super) fn add(&self, shard: &Shard, environment: Option<Digest>, findings: Findings) {
        let Findings { trials, evidence, skipped, spent } = findings;
        self.fill(shard, |pending| {
            if !skipped.is_empty() || trials.iter().any(may_be_due_to_a_signal) {
                pending.settled = Instant::now() + self.settling;
            }
            let report = &mut pending.report;
            report.environment = environment;
            report.trials.extend(trials);
            report.evidence.extend(evidence);
            report.skipped.extend(skipped);
            report.spent_ms.0 += spent.0;
            pending.sealed = report.trials.len() + report.skipped.len() >= MAX_TRIALS;
        });
    }

    pub(super) fn close(&self, shard: &Shard, fault: Option<String>) {
        self.fill(shard, |pending| {
            if fault.is_some() {
                pending.settled = Instant::now() + self.settling;
            }
            (pending.report.fault, pending.sealed, pending.last) = (fault, true, true);
        });
    }

    /// Drops the failures that have not settled yet, when the worker is told to stop. The stop may have caused them,
    /// so their configurations run again elsewhere.
    pub(super) fn drop_fresh_failures(&self) {
        self.reports.send_modify(|reports| {
            for PendingReport { report, stage, .. } in
                reports.iter_mut().filter(|pending| pending.settled > Instant::now())
            {
                report.trials.retain(|trial| !may_be_due_to_a_signal(trial));
                // The finals count only if every finalist is reported, so only their failures stay, as evidence.
                if *stage == Stage::Finals {
                    report
                        .evidence
                        .extend(report.trials.drain(..).filter(|trial| trial.outcome.failure().is_some()));
                }
                report.skipped.clear();
                report.fault = None;
            }
        });
    }

    fn fill(&self, shard: &Shard, change: impl FnOnce(&mut PendingReport)) {
        self.reports.send_modify(|reports| {
            let mut pending =
                reports.pop_back_if(|pending| !pending.sealed).unwrap_or_else(|| PendingReport {
                    report: Report::empty(&self.device, shard.lease),
                    sealed: false,
                    last: false,
                    due: Instant::now() + shard.report_ms.to_duration(),
                    settled: Instant::now(),
                    stage: shard.stage,
                });
            change(&mut pending);
            reports.push_back(pending);
        });
    }

    /// Waits until a report is complete, or has waited as long as its shard allows.
    pub(super) async fn due(&self) {
        let mut reports = self.reports.subscribe();
        let Ok(due) = reports.wait_for(|reports| !reports.is_empty()).await.map(|reports| reports[0].due)
        else {
            return;
        };
        drop(
            timeout_at(
                due,
                reports.wait_for(|reports| reports.front().is_some_and(|pending| pending.sealed)),
            )
            .await,
        );
        let mut settled = Instant::now();
        self.reports.send_modify(|reports| {
            if let Some(pending) = reports.front_mut() {
                (pending.sealed, settled) = (true, pending.settled);
            }
        });
        if settled > Instant::now() {
            sleep_until(settled).await;
        }
    }

    /// The oldest report, and whether it ends its shard. It stays until it is removed.
    pub(super) fn oldest(&self) -> Option<(Report, bool)> {
        let mut oldest = None;
        self.reports.send_modify(|reports| {
            oldest = reports.front_mut().map(|pending| {
                pending.sealed = true;
                (pending.report.clone(), pending.last)
            });
        });
        oldest
    }

    pub(super) fn remove_oldest(&self) {
        self.reports.send_modify(|reports| drop(reports.pop_front()));
    }
}
