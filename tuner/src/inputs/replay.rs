//! Simulated devices, and the problems that their recordings stand for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tunefleet_shared::FileError;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::problem::Input;
use tunefleet_shared::recording::Recording;
use tunefleet_worker::ReplayDevice;

use super::{ReadOptions, without_clashes};
use crate::event::Events;

#[derive(Debug, Clone, Default)]
pub struct ReplayOptions {
    /// Each file with the name of its device, unless that is the one in the file.
    pub recordings: Vec<(Option<String>, PathBuf)>,
    /// How long each simulated trial takes.
    pub delay: Duration,
    /// The relative standard deviation of each simulated sample.
    pub noise: f64,
    /// By what share the devices are slower than their recordings.
    pub slowdown: f64,
}

impl ReplayOptions {
    pub(crate) fn devices(&self) -> Result<Vec<ReplayDevice>, FileError> {
        let read = |(device, path): &(Option<String>, PathBuf)| Ok((device.clone(), Recording::read(path)?));
        let mut devices =
            ReplayDevice::group(self.recordings.iter().map(read).collect::<Result<_, FileError>>()?);
        for device in &mut devices {
            device.delay = self.delay;
            device.distort(self.noise, self.slowdown);
        }
        Ok(devices)
    }
}

/// The classes of the devices that have a recording of this problem. It fails if none has, or if one has
/// several that fit.
pub(crate) fn classes_for(replays: &[ReplayDevice], input: &Input) -> anyhow::Result<Vec<DeviceClass>> {
    let has_recording =
        |replay: &&ReplayDevice| replay.recordings().any(|recording| recording.fit(&input.problem).is_ok());
    let suited: Vec<_> = replays.iter().filter(has_recording).collect();
    // If none suits, all are asked, so that the first says why not.
    let asked = if suited.is_empty() { replays.iter().collect() } else { suited };
    let class =
        |replay: &ReplayDevice| replay.recording_of(&input.problem).map(|_| replay.device().class.clone());
    asked
        .into_iter()
        .map(class)
        .collect::<anyhow::Result<_>>()
        .with_context(|| input.path.display().to_string())
}

/// Recordings of one key and size, on several devices, are one problem with all their configurations.
pub(crate) fn recorded_problems(
    replays: &[ReplayDevice],
    reading: &ReadOptions,
    events: &Events,
) -> anyhow::Result<Vec<Input>> {
    let mut problems: Vec<Input> = Vec::new();
    for recording in replays.iter().flat_map(ReplayDevice::recordings) {
        let input = recording.to_input()?;
        // Any column that is not known is taken for a parameter, so the user should see them.
        let parameters = input.problem.space.names().join(", ");
        events.note(format_args!("{}: the parameters are {parameters}", input.path.display()));
        match problems.iter_mut().find(|known| known.problem.title() == input.problem.title()) {
            Some(known) if recording.fit(&known.problem).is_ok() => recording.widen(&mut known.problem.space),
            _ => problems.push(input),
        }
    }
    problems.iter_mut().try_for_each(|input| reading.apply_pins_and_objective(&mut input.problem))?;
    without_clashes(problems)
}
