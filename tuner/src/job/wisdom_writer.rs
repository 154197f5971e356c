//! Merges each winner into a folder of wisdom as soon as it is known.

use std::collections::HashMap;

use tokio::task::block_in_place;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::space::Config;
use tunefleet_shared::wire::{Delivery, JobStatus, StudyId, StudyStatus};
use tunefleet_shared::wisdom::{Folder, Merge, Record};

use super::JobItem;

pub(crate) struct WisdomWriter<'a> {
    /// In the order of the job's entries.
    items: &'a [JobItem],
    folder: Folder,
    deliveries: HashMap<StudyId, Delivery>,
}

impl<'a> WisdomWriter<'a> {
    pub(crate) fn new(items: &'a [JobItem], folder: Folder) -> Self {
        Self { items, folder, deliveries: HashMap::new() }
    }

    /// Merges the winners that are new, and notes in the status what became of each.
    pub(crate) fn deliver(&mut self, status: &mut JobStatus) {
        let is_forced = status.settings.force;
        for study in &mut status.studies {
            let Some(record) = Record::of(study) else { continue };
            let folder = &self.folder;
            let problem = &self.items[study.entry].input.problem;
            let merge = || {
                let compared_with = (!is_forced).then(|| compared_with(study, problem, folder));
                folder.merge(problem, &Record { is_forced, compared_with, ..record })
            };
            let deliver = || Delivery {
                file: folder.path(&problem.key).display().to_string(),
                merge: block_in_place(merge).unwrap_or_else(|error| Merge::Refused(error.cause)),
                previous: None,
            };
            study.delivery = Some(self.deliveries.entry(study.id).or_insert_with(deliver).clone());
        }
    }
}

/// The configurations that the study's winner may replace: those that it has met, and the present record's if
/// that is no longer valid. Another run may have written any other since the finals ended.
fn compared_with(study: &StudyStatus, problem: &Problem, folder: &Folder) -> Vec<Config> {
    let finalists =
        study.finals().into_iter().flat_map(|finals| finals.others.iter().chain([&finals.winner]));
    let mut configs: Vec<_> =
        finalists.chain(&study.tally.incumbent).map(|trial| trial.config.clone()).collect();
    if let Ok(file) = folder.read(problem)
        && let Some((_, record)) = file.lookup(&study.device.name, study.problem_size)
        && let present = file.in_order_of(&problem.space, record)
        && !configs.contains(&present)
        && problem
            .domain(&study.device.attributes)
            .is_ok_and(|domain| domain.unpinned_point(&present).is_none())
    {
        configs.push(present);
    }
    configs
}
