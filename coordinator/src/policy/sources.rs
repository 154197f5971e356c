//! Which other studies steer a search.

use std::cmp::Reverse;

use tunefleet_shared::wire::StudyId;

use crate::model::{Progress, Spec};

/// The most other studies that steer a search. Each adds to the cost of every proposal.
const MOST: usize = 8;

/// Chooses the studies that steer a search: the largest of each class and size. Those come first that differ from
/// `own` in only the class or only the size.
pub(crate) fn choose(
    own: &Spec,
    mut relatives: Vec<(StudyId, Spec, Progress)>,
) -> Vec<(StudyId, Spec, Progress)> {
    let volume = |spec: &Spec| spec.size.0.iter().map(|&side| (side.max(1) as f64).log2()).sum::<f64>();
    relatives.retain(|(_, _, progress)| progress.tally.ok > 0);
    relatives.sort_by_key(|(id, spec, progress)| {
        let distance = (volume(spec) - volume(own)).abs() as u32;
        (
            spec.class != own.class && spec.size != own.size,
            distance,
            Reverse(progress.tally.trials()),
            Reverse(*id),
        )
    });
    let mut seen = std::collections::HashSet::new();
    relatives
        .into_iter()
        .filter(|(_, spec, _)| seen.insert((spec.class.clone(), spec.size)))
        .take(MOST)
        .collect()
}
