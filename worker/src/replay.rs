//! A simulated device that answers from recorded measurements.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::Problem;
use tunefleet_shared::recording::Recording;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Protocol, Stage};

use crate::backend::{Backend, Setback, Task};

pub struct ReplayDevice {
    device: Device,
    /// How long each trial takes.
    pub delay: Duration,
    /// Each with the problem that it has come to stand for.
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
        recordings.dedup_by(|a, b| a.path == b.path);
        // Stored trials must not outlive a change to the recordings.
        let contents = Digest::of(&recordings.iter().map(|recording| recording.digest).collect::<Vec<_>>());
        let device = Device {
            uuid: format!("replay-{:016x}", rand::random::<u64>()),
            class: DeviceClass { name, backend: BackendKind::Replay, attributes: Attributes::typical() },
            toolchain: Toolchain::new([("recordings", format!("{contents:.12}"))]),
            // It runs nothing, so it may answer for anything.
            reach: Reach::HostCode,
        };
        Self {
            device,
            delay: Duration::ZERO,
            recordings: recordings.into_iter().map(|recording| (recording, OnceLock::new())).collect(),
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.recordings.iter().map(|(recording, _)| recording)
    }

    /// The one recording of this problem. From then on it stands for no other.
    pub fn recording_of(&self, problem: &Problem) -> anyhow::Result<&Recording> {
        let fits: Vec<_> = self.recordings.iter().map(|entry| (entry.0.fit(problem), entry)).collect();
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
                let reasons: Vec<_> = fits.iter().filter_map(reason).take(3).collect();
                Err(anyhow!("there is no recording of {title} ({})", reasons.join("; ")))
            }
        }
    }
}

impl Backend for ReplayDevice {
    type Built = Outcome;

    fn device(&self) -> &Device {
        &self.device
    }

    fn build_width(&self) -> usize {
        0
    }

    async fn build(&self, task: &Task, config: &Config, _: Stage) -> Result<Outcome, Setback> {
        let recording = self.recording_of(&task.problem).map_err(Setback::Machine)?;
        let outcome = recording.outcome(&task.problem.space.names(), config).cloned();
        Ok(outcome.ok_or_else(|| Failure::new(FailureKind::LaunchError, "not in the recording"))?)
    }

    async fn measure(
        &self,
        _: &Task,
        candidates: Vec<Outcome>,
        _: Protocol,
        _: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay * candidates.len() as u32).await;
        }
        Ok(candidates)
    }
}
