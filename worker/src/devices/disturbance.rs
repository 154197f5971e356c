//! Notices when a card is throttled or shared during a measurement, and decides what becomes of that measurement.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often a card is looked at while it is in use. Each look takes its driver a few milliseconds.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// A card counts as in use for this long after a measurement, which bridges the wait for the next build.
const IN_USE_AFTER: Duration = Duration::from_secs(1);
/// A disturbed measurement is repeated this often. A disturbance that outlasts that is unlikely to pass soon.
const MAX_REPEATS: usize = 2;
/// Each repeat waits up to three looks for the disturbance to end.
const WAIT_BEFORE_REPEAT: Duration = Duration::from_millis(600);

#[derive(Default)]
struct CardState {
    /// When the card was last disturbed, and by what.
    last_disturbance: Option<(Instant, String)>,
    is_disturbed: bool,
    /// Whether waiting did not help, and the card has been disturbed ever since.
    persists: bool,
    /// How many measurements are under way.
    measurements: usize,
    last_used: Option<Instant>,
}

/// Watches one card. The default one sees nothing.
#[derive(Default)]
pub(super) struct Monitor(Mutex<CardState>);

impl Monitor {
    /// `look` says what disturbs the card now. Once it fails, the monitor sees nothing more.
    pub(super) fn start(look: impl Fn() -> anyhow::Result<Option<String>> + Send + 'static) -> Arc<Self> {
        let monitor = Arc::<Self>::default();
        let weak = Arc::downgrade(&monitor);
        std::thread::spawn(move || {
            while let Some(monitor) = weak.upgrade() {
                if monitor.is_in_use() {
                    match look() {
                        Ok(disturbance) => monitor.note(disturbance),
                        Err(error) => {
                            return tracing::info!(%error, "throttling and other processes will go unnoticed");
                        }
                    }
                }
                drop(monitor);
                std::thread::sleep(LOOK_INTERVAL);
            }
        });
        monitor
    }

    /// Starts a measurement.
    pub(super) fn begin(&self) -> DisturbanceCheck<'_> {
        self.with(|card| card.measurements += 1);
        DisturbanceCheck { monitor: self, since: Instant::now(), repeats: 0 }
    }

    fn with<T>(&self, look: impl FnOnce(&mut CardState) -> T) -> T {
        look(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn is_in_use(&self) -> bool {
        self.with(|card| {
            card.measurements > 0 || card.last_used.is_some_and(|when| when.elapsed() < IN_USE_AFTER)
        })
    }

    fn note(&self, disturbance: Option<String>) {
        self.with(|card| {
            card.is_disturbed = disturbance.is_some();
            card.persists &= card.is_disturbed;
            if let Some(why) = disturbance {
                card.last_disturbance = Some((Instant::now(), why));
            }
        });
    }
}

/// Follows one measurement through its repeats.
pub(super) struct DisturbanceCheck<'a> {
    monitor: &'a Monitor,
    since: Instant,
    repeats: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Undisturbed,
    Repeat,
    /// The result stands, with this note.
    Flag(String),
}

impl DisturbanceCheck<'_> {
    /// Judges the measurement that has just ended. Before a repeat, it waits a little for the disturbance to pass.
    pub(super) async fn judge(&mut self) -> Verdict {
        let verdict = self.monitor.with(|card| {
            match card.last_disturbance.clone().filter(|(when, _)| card.is_disturbed || *when >= self.since) {
                None => Verdict::Undisturbed,
                Some(_) if self.repeats < MAX_REPEATS && !card.persists => Verdict::Repeat,
                Some((_, why)) => {
                    card.persists = card.is_disturbed;
                    Verdict::Flag(why)
                }
            }
        });
        let began = Instant::now();
        while verdict == Verdict::Repeat
            && began.elapsed() < WAIT_BEFORE_REPEAT
            && self.monitor.with(|card| card.is_disturbed)
        {
            tokio::time::sleep(LOOK_INTERVAL / 4).await;
        }
        self.since = Instant::now();
        self.repeats += 1;
        verdict
    }
}

impl Drop for DisturbanceCheck<'_> {
    fn drop(&mut self) {
        self.monitor.with(|card| {
            card.measurements -= 1;
            card.last_used = Some(Instant::now());
        });
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[tokio::test]
    async fn a_passing_disturbance_is_retried_and_a_lasting_one_is_flagged_without_more_waiting() {
        let monitor = Monitor::default();
        let mut check = monitor.begin();
        monitor.note(Some("hot".into()));
        monitor.note(None);
        assert_eq!([check.judge().await, check.judge().await], [Repeat, Undisturbed]);

        let mut check = monitor.begin();
        monitor.note(Some("busy".into()));
        assert_eq!(
            [check.judge().await, check.judge().await, check.judge().await],
            [Repeat, Repeat, Flag("busy".into())]
        );
        assert_eq!(monitor.begin().judge().await, Flag("busy".into()));
        monitor.note(None);
        assert_eq!(monitor.begin().judge().await, Undisturbed);
    }
}
