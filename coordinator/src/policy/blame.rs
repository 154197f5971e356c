//! Tells a bad configuration from a bad machine.

use std::collections::BTreeMap;

use tunefleet_shared::trial::FailureKind;

/// A device that gives up this many shards in a row gets no more of that study.
pub(crate) const MAX_FAULTS: u32 = 3;
/// After this many lost leases, a shard's configurations run one at a time.
pub(crate) const LOST_BEFORE_ALONE: i64 = 2;
/// After this many, the one that is left is set aside.
pub(crate) const LOST_BEFORE_SET_ASIDE: i64 = 5;

/// Whether a peer's success cancels a failure. If the device went on to run other things well,
/// a crash or a wrong output points at a race, and that configuration must never win.
pub(crate) fn is_overturned(kind: FailureKind, device_is_sound: bool) -> bool {
    !device_is_sound || !matches!(kind, FailureKind::Crashed | FailureKind::WrongOutput)
}

/// The weight of a failure that a peer did not have.
pub(crate) fn strike(recovered: bool) -> u32 {
    if recovered { 1 } else { 3 }
}

/// A kernel with a race earns all devices strikes. A bad device stands out.
pub(crate) fn stands_out(strikes: &BTreeMap<String, u32>, device: &str) -> bool {
    let own = strikes.get(device).copied().unwrap_or(0);
    own >= 9 && strikes.iter().all(|(other, &theirs)| other == device || own >= 4 * theirs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strikes_that_all_devices_share_single_out_none() {
        let strikes = |a, b| BTreeMap::from([("a".to_owned(), a), ("b".to_owned(), b)]);
        assert!(stands_out(&strikes(3 * strike(false), 0), "a"));
        assert!(!stands_out(&strikes(8 * strike(true), 0), "a"));
        assert!(!stands_out(&strikes(30, 12), "a"));
    }
}
