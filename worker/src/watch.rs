//! Notices through NVML what disturbs a card. It only reads.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

/// How often a card is looked at, while it is in use.
const INTERVAL: Duration = Duration::from_millis(200);
/// How often a disturbed measurement is repeated, and how long each repeat waits for calm.
const RETRIES: usize = 2;
const PATIENCE: Duration = Duration::from_millis(600);
/// The power cap is not among them: it is the kernel's own doing, and the application meets it too.
const THROTTLES: ThrottleReasons = ThrottleReasons::HW_SLOWDOWN
    .union(ThrottleReasons::SW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);

/// By UUID, since NVML numbers cards in its own way.
pub(crate) fn card(uuid: &str) -> Result<Device<'static>, String> {
    static NVML: LazyLock<Result<Nvml, NvmlError>> =
        LazyLock::new(|| Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init());
    let nvml = NVML.as_ref().map_err(|error| format!("NVML cannot be used: {error}"))?;
    nvml.device_by_uuid(uuid).map_err(|error| format!("NVML does not know {uuid}: {error}"))
}

#[derive(Default)]
struct Seen {
    /// When the card was last disturbed, and by what.
    last: Option<(Instant, String)>,
    is_disturbed: bool,
    /// Waiting did not help, and the card has not been calm since.
    persists: bool,
    measuring: usize,
    used: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Watch(Mutex<Seen>);

impl Watch {
    /// `own` tells how many processes this worker may have on the card. Without NVML it sees nothing.
    pub(crate) fn start(uuid: String, own: impl Fn() -> u32 + Send + 'static) -> Arc<Self> {
        let watch = Arc::<Self>::default();
        let weak = Arc::downgrade(&watch);
        std::thread::spawn(move || {
            while let Some(watch) = weak.upgrade() {
                if watch.with(|seen| {
                    seen.measuring > 0 || seen.used.is_some_and(|when| when.elapsed() < 5 * INTERVAL)
                }) {
                    match card(&uuid) {
                        Ok(card) => watch.note(disturbance(&card, own())),
                        Err(error) => {
                            return tracing::info!(error, "throttling and other processes will go unnoticed");
                        }
                    }
                }
                drop(watch);
                std::thread::sleep(INTERVAL);
            }
        });
        watch
    }

    fn with<T>(&self, look: impl FnOnce(&mut Seen) -> T) -> T {
        look(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn note(&self, disturbance: Option<String>) {
        self.with(|seen| {
            seen.is_disturbed = disturbance.is_some();
            seen.persists &= seen.is_disturbed;
            seen.last = disturbance.map(|why| (Instant::now(), why)).or(seen.last.take());
        });
    }

    /// Starts a measurement.
    pub(crate) fn begin(&self) -> Vigil<'_> {
        self.with(|seen| seen.measuring += 1);
        Vigil { watch: self, since: Instant::now(), retries: 0 }
    }
}

fn disturbance(card: &Device<'_>, own: u32) -> Option<String> {
    let throttled = card
        .current_throttle_reasons()
        .map(|reasons| reasons & THROTTLES)
        .ok()
        .filter(|reasons| !reasons.is_empty());
    // In a container the process numbers are another namespace's, so only their count tells.
    let others = card.running_compute_processes_count().is_ok_and(|count| count > own);
    let throttled = throttled.map(|reasons| {
        format!(
            "the card was throttled ({})",
            Vec::from_iter(reasons.iter_names().map(|own| own.0)).join(", ")
        )
    });
    throttled.or(others.then(|| "another process was on the card".into()))
}

pub(crate) struct Vigil<'a> {
    watch: &'a Watch,
    since: Instant,
    retries: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Calm,
    Repeat,
    /// The result stands, with this note.
    Flag(String),
}

impl Vigil<'_> {
    /// Of the measurement that has just ended. Before a repeat, it waits a little for calm.
    pub(crate) async fn judge(&mut self) -> Verdict {
        let verdict = self.watch.with(|seen| {
            match seen.last.clone().filter(|(when, _)| seen.is_disturbed || *when >= self.since) {
                None => Verdict::Calm,
                Some(_) if self.retries < RETRIES && !seen.persists => Verdict::Repeat,
                Some((_, why)) => {
                    seen.persists = seen.is_disturbed;
                    Verdict::Flag(why)
                }
            }
        });
        let began = tokio::time::Instant::now();
        while verdict == Verdict::Repeat
            && began.elapsed() < PATIENCE
            && self.watch.with(|seen| seen.is_disturbed)
        {
            tokio::time::sleep(INTERVAL / 4).await;
        }
        (self.since, self.retries) = (Instant::now(), self.retries + 1);
        verdict
    }
}

impl Drop for Vigil<'_> {
    fn drop(&mut self) {
        self.watch.with(|seen| (seen.measuring, seen.used) = (seen.measuring - 1, Some(Instant::now())));
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[tokio::test]
    async fn a_passing_disturbance_is_retried_and_a_lasting_one_is_flagged_without_more_waiting() {
        let watch = Watch::default();
        let mut vigil = watch.begin();
        watch.note(Some("hot".into()));
        watch.note(None);
        assert_eq!([vigil.judge().await, vigil.judge().await], [Repeat, Calm]);

        let mut vigil = watch.begin();
        watch.note(Some("busy".into()));
        assert_eq!(
            [vigil.judge().await, vigil.judge().await, vigil.judge().await],
            [Repeat, Repeat, Flag("busy".into())]
        );
        assert_eq!(watch.begin().judge().await, Flag("busy".into()));
        watch.note(None);
        assert_eq!(watch.begin().judge().await, Calm);
    }
}
