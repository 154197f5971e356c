//! When a job publishes its winners, and when it withholds them.

use tunefleet_shared::wire::{Publishing, StudyStatus, Withheld};

/// A long job publishes what it has this often. Each release costs its followers a download and a recompilation.
const RELEASE_INTERVAL_MS: i64 = 10 * 60_000;

/// How far a job is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Working,
    /// No device that is present can do any of its remaining work.
    WaitsForDevices,
    Done,
    Cancelled,
}

/// Whether a job delivers the winners that it has. A gate judges all of a job's winners at once.
pub(crate) fn is_due(publishing: &Publishing, standing: Standing, since_last_ms: i64) -> bool {
    match standing {
        Standing::Done | Standing::Cancelled => true,
        _ if publishing.fail_if_slower.is_some() => false,
        Standing::WaitsForDevices => true,
        Standing::Working => since_last_ms >= RELEASE_INTERVAL_MS,
    }
}

/// Why none of these winners may go into the channel. They have been compared with its records.
pub(crate) fn withheld(
    publishing: &Publishing,
    standing: Standing,
    winners: &[StudyStatus],
) -> Option<Withheld> {
    // A change of exactly the limit must not fail over the last bit of a division.
    const ROUNDING: f64 = 1e-9;
    let exceeds = |limit: f64| {
        winners.iter().filter_map(StudyStatus::change_percent).any(|percent| percent > limit + ROUNDING)
    };
    match publishing.fail_if_slower {
        Some(limit) if exceeds(limit) => Some(Withheld::Slower),
        _ if publishing.no_publish => Some(Withheld::NoPublish),
        Some(_) if standing == Standing::Cancelled => Some(Withheld::Incomplete),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_publishes_at_its_end_when_it_waits_and_every_ten_minutes_unless_it_has_a_gate() {
        let moments = [
            (Standing::Working, 9),
            (Standing::Working, 10),
            (Standing::WaitsForDevices, 0),
            (Standing::Done, 0),
        ];
        let due =
            |publishing| moments.map(|(standing, minutes)| is_due(publishing, standing, minutes * 60_000));
        let gated = Publishing { fail_if_slower: Some(5.0), ..Publishing::default() };
        let plain = Publishing::default();
        assert_eq!(due(&plain), [false, true, true, true]);
        assert_eq!(due(&gated), [false, false, false, true]);
    }
}
