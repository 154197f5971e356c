//! Simulated devices, and the problems that their recordings stand for.

use std::collections::HashSet;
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
        let mut recordings = Vec::new();
        for (device, path) in &self.recordings {
            let of_file = Recording::read_all(path)?;
            if device.is_some() && of_file.iter().any(|recording| recording.device != of_file[0].device) {
                return Err(FileError::new(path, "it holds several devices, which cannot share one name"));
            }
            recordings.extend(of_file.into_iter().map(|recording| (device.clone(), recording)));
        }
        let mut devices = ReplayDevice::group(recordings);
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

/// Leaves out the sizes of a problem file that a file of many sizes lacks.
pub(crate) fn keep_recorded_sizes(inputs: &mut Vec<Input>, replays: &[ReplayDevice], events: &Events) {
    let recordings = || replays.iter().flat_map(ReplayDevice::recordings);
    let is_recorded = |input: &Input| {
        recordings().any(|own| !own.is_of_another_size(input.problem.size) && own.fit(&input.problem).is_ok())
    };
    let files_with_recordings: HashSet<_> =
        inputs.iter().filter(|input| is_recorded(input)).map(|input| input.path.clone()).collect();
    let lacking =
        inputs.extract_if(.., |input| files_with_recordings.contains(&input.path) && !is_recorded(input));
    let titles: Vec<_> = lacking.map(|input| input.problem.title()).collect();
    if !titles.is_empty() {
        events.warn(format_args!("these have no recording, and are left out: {}", titles.join(", ")));
    }
}

/// Recordings of one key and size, on several devices, are one problem with all their configurations.
pub(crate) fn recorded_problems(
    replays: &[ReplayDevice],
    reading: &ReadOptions,
    events: &Events,
) -> anyhow::Result<Vec<Input>> {
    let mut problems: Vec<Input> = Vec::new();
    let mut described = HashSet::new();
    for recording in replays.iter().flat_map(ReplayDevice::recordings) {
        let input = recording.to_input()?;
        // Any column that is not known is taken for a parameter, so the user should see them.
        let parameters = input.problem.space.names().join(", ");
        if described.insert(&recording.path) {
            events.note(format_args!("{}: the parameters are {parameters}", input.path.display()));
        }
        match problems
            .iter_mut()
            .find(|known| known.problem.size == input.problem.size && known.problem.key == input.problem.key)
        {
            Some(known) if recording.fit(&known.problem).is_ok() => recording.widen(&mut known.problem.space),
            _ => problems.push(input),
        }
    }
    problems.iter_mut().try_for_each(|input| reading.apply_choices(&mut input.problem))?;
    without_clashes(problems)
}
