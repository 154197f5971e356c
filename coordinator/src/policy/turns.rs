//! Whose turn it is.

use std::cmp::Reverse;

use tunefleet_shared::wire::JobId;

use crate::model::Offer;

/// The highest priority goes first, within it the job that was served longest ago, and then the oldest.
pub(crate) fn order(mut offers: Vec<Offer>) -> Vec<JobId> {
    offers.sort_by_key(|offer| (Reverse(offer.priority), offer.served_ms, offer.job));
    offers.into_iter().map(|offer| offer.job).collect()
}
