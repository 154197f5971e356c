//! Which studies one problem of a job needs.

use crate::model::{Enrolled, Platform};

/// A class needs one winner, under any toolchain. It gets a study when none of its studies can
/// still give one. A job's problems are spread over a class's toolchains by their device counts.
pub(crate) fn to_open<'a>(
    entry: usize,
    selected: &[&'a Platform],
    studies: &[Enrolled],
) -> Vec<&'a Platform> {
    let hopeful =
        |study: &Enrolled| study.won || (study.open && selected.iter().any(|p| p.digest == study.platform));
    let mut chosen: Vec<&Platform> = Vec::new();
    for class in selected.iter().map(|platform| &platform.device.class) {
        if chosen.iter().any(|p| p.device.class == *class)
            || studies.iter().any(|s| s.class == *class && hopeful(s))
        {
            continue;
        }
        let untried = selected
            .iter()
            .filter(|p| p.device.class == *class && studies.iter().all(|s| s.platform != p.digest));
        let devices: Vec<_> =
            untried.flat_map(|&platform| std::iter::repeat_n(platform, platform.devices)).collect();
        // Steps of the golden ratio spread any number of problems evenly.
        chosen.extend(devices.get(((entry as f64 * 0.618).fract() * devices.len() as f64) as usize));
    }
    chosen
}

/// The open studies whose class has its winner from another toolchain.
pub(crate) fn outrun(studies: &[Enrolled]) -> impl Iterator<Item = &Enrolled> {
    studies.iter().filter(|study| {
        study.open && !study.won && studies.iter().any(|other| other.won && other.class == study.class)
    })
}
