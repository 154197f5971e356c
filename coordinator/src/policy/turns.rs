//! Whose turn it is.

use std::cmp::Reverse;
use std::collections::HashMap;

use tunefleet_shared::wire::StudyId;

use crate::model::Offer;

/// The highest priority first, and within it the job that was served longest ago. A job's own
/// studies keep their order.
pub(crate) fn order(mut offers: Vec<Offer>) -> Vec<StudyId> {
    let mut served = HashMap::new();
    for offer in &offers {
        let last = served.entry(offer.job).or_insert(0);
        *last = offer.served_ms.max(*last);
    }
    offers.sort_by_key(|offer| (Reverse(offer.priority), served[&offer.job]));
    offers.into_iter().map(|offer| offer.study).collect()
}
