//! A simulated device that answers from recorded measurements.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{anyhow, bail};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tunefleet_measure::fake::{FakeDevice, FakeKernel};
use tunefleet_measure::recovery::Interruption;
use tunefleet_measure::{Fault, Sampling};
use tunefleet_shared::Digest;
use tunefleet_shared::counters::Counters;
use tunefleet_shared::device::{Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::Problem;
use tunefleet_shared::recording::Recording;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Millis, Outcome, Protocol, Stage};

use crate::task::Task;
use crate::worker_device::WorkerDevice;

/// An error says why this many recordings do not fit.
const MAX_REASONS: usize = 3;

pub struct ReplayDevice {
    device: Device,
    /// How long each trial takes.
    pub delay: Duration,
    /// The relative standard deviation of each sample. With any, the real measuring loop takes the samples.
    noise: f64,
    /// How much slower than the recording it is, as a share.
    slowdown: f64,
    random: Mutex<ChaCha8Rng>,
    /// Each recording, with the title of the problem that it has come to stand for.
    recordings: Vec<(Recording, OnceLock<String>)>,
}

impl ReplayDevice {
    /// One device for each name among the recordings.
    pub fn group(recordings: Vec<(Option<String>, Recording)>) -> Vec<Self> {
        let mut groups: Vec<(String, Vec<Recording>)> = Vec::new();
        for (name, recording) in recordings {
            let name = name.or_else(|| recording.device.clone()).unwrap_or_else(|| "Replay".into());
            match groups.iter_mut().find(|(known, _)| *known == name) {
                Some((_, group)) => group.push(recording),
                None => groups.push((name, vec![recording])),
            }
        }
        groups.into_iter().map(|(name, recordings)| Self::new(name, recordings)).collect()
    }

    fn new(name: String, mut recordings: Vec<Recording>) -> Self {
        recordings.sort_by(|a, b| (a.digest, &a.path).cmp(&(b.digest, &b.path)));
        recordings.dedup_by(|a, b| a.path == b.path && a.digest == b.digest);
        // Stored trials must not outlive a change to the recordings.
        let contents = Digest::of(&recordings.iter().map(|recording| recording.digest).collect::<Vec<_>>());
        let device = Device {
            uuid: format!("replay-{:016x}", rand::random::<u64>()),
            class: DeviceClass::new(name, BackendKind::Replay, Attributes::typical()),
            toolchain: Toolchain::new([("recordings", format!("{contents:.12}"))]),
            // It runs nothing, so it may answer for anything.
            reach: Reach::HostCode,
        };
        Self {
            device,
            delay: Duration::ZERO,
            noise: 0.0,
            slowdown: 0.0,
            random: Mutex::new(rand::make_rng()),
            recordings: recordings.into_iter().map(|recording| (recording, OnceLock::new())).collect(),
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds noise and makes it slower, each by a share. Noisy trials are stored apart from exact ones, while a
    /// slow card shares its class with the others.
    pub fn distort(&mut self, noise: f64, slowdown: f64) {
        self.noise = noise;
        self.slowdown = slowdown;
        self.device.toolchain.0.extend((noise > 0.0).then(|| ("noise".into(), noise.to_string())));
    }

    /// Makes its noise repeatable.
    pub fn seed(&mut self, seed: u64) {
        self.random = Mutex::new(ChaCha8Rng::seed_from_u64(seed));
    }

    /// Replaces the recorded samples by those that the measuring loop takes of a fake kernel with the recorded time.
    fn sample(&self, outcomes: &mut [Outcome], mut sampling: Sampling) -> Result<(), Interruption> {
        let mut device = FakeDevice::new(self.random.lock().unwrap_or_else(PoisonError::into_inner).random());
        device.noise = self.noise;
        let times = outcomes.iter().filter_map(Outcome::time);
        let kernels: Vec<_> =
            times.map(|time| FakeKernel::taking(Millis(time.0 * (1.0 + self.slowdown)))).collect();
        // The recorded energy stays as it is.
        sampling.protocol.energy = false;
        let measured = device.measure(&Vec::from_iter(&kernels), sampling)?;
        let recorded = outcomes.iter_mut().filter(|outcome| outcome.timing().is_some());
        for (recorded, measured) in recorded.zip(measured) {
            if let (Outcome::Ok(recorded), Outcome::Ok(measured)) = (recorded, measured) {
                recorded.samples_ms = measured.samples_ms;
            }
        }
        Ok(())
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.recordings.iter().map(|(recording, _)| recording)
    }

    /// The one recording of this problem. From then on it stands for no other.
    pub fn recording_of(&self, problem: &Problem) -> anyhow::Result<&Recording> {
        let of_size: Vec<_> =
            self.recordings.iter().filter(|(own, _)| !own.is_of_another_size(problem.size)).collect();
        // If none is of this size, the first few say why they do not fit.
        let asked =
            if of_size.is_empty() { self.recordings.iter().take(MAX_REASONS).collect() } else { of_size };
        let fits: Vec<_> = asked.into_iter().map(|entry| (entry.0.fit(problem), entry)).collect();
        let best = fits.iter().filter_map(|(fit, _)| fit.as_ref().ok()).max();
        let mut suited = fits.iter().filter(|(fit, _)| best.is_some() && fit.as_ref().ok() == best);
        let title = problem.title();
        match (suited.next(), suited.next()) {
            (Some((_, (recording, taken))), None) => match taken.get_or_init(|| title.clone()) {
                other if *other != title => bail!(
                    "{} fits both {other} and {title}, but a recording is of one problem",
                    recording.path.display()
                ),
                _ => Ok(recording),
            },
            (Some((_, (one, _))), Some((_, (other, _)))) => bail!(
                "{} and {} both fit {title}; name each like its capture, or give each a device with DEVICE=FILE",
                one.path.display(),
                other.path.display()
            ),
            (None, _) => {
                let reason = |(fit, (recording, _)): &(Result<_, _>, &(Recording, _))| {
                    Some(format!("{}: {}", recording.path.display(), fit.as_ref().err()?))
                };
                let reasons: Vec<_> = fits.iter().filter_map(reason).take(MAX_REASONS).collect();
                Err(anyhow!("there is no recording of {title} ({})", reasons.join("; ")))
            }
        }
    }
}

impl WorkerDevice for ReplayDevice {
    type Built = Outcome;

    fn device(&self) -> &Device {
        &self.device
    }

    fn build_width(&self) -> usize {
        0
    }

    async fn build(&self, task: &Task, config: &Config, _: Stage) -> Result<Outcome, Fault> {
        let recording = self.recording_of(&task.problem)?;
        let outcome = recording.outcome(&task.problem.space.names(), config).cloned();
        outcome.ok_or_else(|| Fault::config(FailureKind::LaunchError, "not in the recording"))
    }

    async fn prepare(&self, task: &Task) -> anyhow::Result<()> {
        self.recording_of(&task.problem).map(drop)
    }

    async fn measure(
        &self,
        task: &Task,
        mut candidates: Vec<Outcome>,
        protocol: Protocol,
        stage: Stage,
    ) -> Result<Vec<Outcome>, Interruption> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay * candidates.len() as u32).await;
        }
        if self.noise > 0.0 || self.slowdown > 0.0 {
            self.sample(&mut candidates, Sampling::new(protocol, stage, &task.brief))?;
        }
        for outcome in candidates.iter_mut().filter(|_| !task.brief.counters.is_empty()) {
            if let Outcome::Ok(timing) = outcome {
                timing.counters = Counters::missing("a simulated device has no counters");
            }
        }
        Ok(candidates)
    }
}
