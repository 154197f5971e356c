//! Tells a bad configuration from a bad device, by what other devices of the class make of it.
//!
//! A failure that another device cannot reproduce scores 3 points against its device, or 1 if that device
//! runs other configurations well. At 9 points, and four times any peer's score, the device is quarantined.

use std::collections::BTreeMap;

use tunefleet_shared::trial::Failure;

/// The points for a failure on a device that runs other configurations well. That may be a race in the kernel.
const POINTS_IF_OTHERS_RUN: u32 = 1;
/// The points for a failure on a device that runs nothing well.
const POINTS_IF_NOTHING_RUNS: u32 = 3;
/// Three failures without a success are too many for chance.
const QUARANTINE_POINTS: u32 = 9;
/// A kernel with a race scores points against all devices, so a bad device must have this many times its peers'.
const QUARANTINE_RATIO: u32 = 4;

/// Whether a peer's success cancels a failure. A crash or a wrong output that comes only now and then points
/// at a race, so it stands unless its device has been found to be broken.
pub fn is_overturned(failure: &Failure, device_is_broken: bool) -> bool {
    device_is_broken || !failure.is_misbehaviour()
}

/// The points that a device scores for a failure that a peer did not have.
pub fn points(runs_others: bool) -> u32 {
    if runs_others { POINTS_IF_OTHERS_RUN } else { POINTS_IF_NOTHING_RUNS }
}

/// Whether a device is to be quarantined, given the points of all devices by their UUIDs.
pub fn deserves_quarantine(points: &BTreeMap<String, u32>, device: &str) -> bool {
    let score = points.get(device).copied().unwrap_or(0);
    let exceeds_peers =
        points.iter().all(|(peer, &theirs)| peer == device || score >= QUARANTINE_RATIO * theirs);
    score >= QUARANTINE_POINTS && exceeds_peers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_all_devices_share_single_out_none() {
        let scores = |a, b| BTreeMap::from([("a".to_owned(), a), ("b".to_owned(), b)]);
        assert!(deserves_quarantine(&scores(3 * points(false), 0), "a"));
        assert!(!deserves_quarantine(&scores(8 * points(true), 0), "a"));
        assert!(!deserves_quarantine(&scores(30, 12), "a"));
    }
}
