//! Merges each winner into a folder of wisdom as soon as it is known.

use std::collections::{BTreeMap, HashMap};

use tokio::task::block_in_place;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::space::Config;
use tunefleet_shared::wire::{Delivery, JobStatus, StudyId, StudyStatus};
use tunefleet_shared::wisdom::{Folder, Merge, Record, WisdomFile};

use super::JobItem;

pub(crate) struct WisdomWriter<'a> {
    /// In the order of the job's entries.
    items: &'a [JobItem],
    folder: Folder,
    /// Each study's delivered winner. The exchange may give a study another.
    deliveries: HashMap<StudyId, (Config, Delivery)>,
}

impl<'a> WisdomWriter<'a> {
    pub(crate) fn new(items: &'a [JobItem], folder: Folder) -> Self {
        Self { items, folder, deliveries: HashMap::new() }
    }

    /// Merges the winners that are new, with one write for each key, and notes in the status what became of each.
    pub(crate) fn deliver(&mut self, status: &mut JobStatus) {
        let mut by_key: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for study in status.studies.iter().filter(|study| !self.has_delivered(study)) {
            let problem = &self.items[study.entry].input.problem;
            if let Some(record) = Record::of(study) {
                by_key.entry(&problem.key).or_default().push((problem, (study, record)));
            }
        }
        let is_forced = status.settings.force;
        for (key, winners) in by_key {
            let merge_all = || {
                self.folder.merge_all(&winners, |file, problem, (study, record)| {
                    let compared_with = (!is_forced).then(|| compared_with(study, problem, file));
                    Record { is_forced, compared_with, ..record.clone() }
                })
            };
            let merges = block_in_place(merge_all)
                .unwrap_or_else(|error| vec![Merge::Refused(error.cause); winners.len()]);
            let file = self.folder.path(key).display().to_string();
            for ((_, (study, record)), merge) in winners.into_iter().zip(merges) {
                let delivery = Delivery { file: file.clone(), merge, previous: None };
                self.deliveries.insert(study.id, (record.config, delivery));
            }
        }
        for study in status.studies.iter_mut().filter(|study| study.finals().is_some()) {
            study.delivery = self.deliveries.get(&study.id).map(|(_, delivery)| delivery.clone());
        }
    }

    fn has_delivered(&self, study: &StudyStatus) -> bool {
        let delivered = self.deliveries.get(&study.id).map(|(config, _)| config);
        study.finals().is_some_and(|finals| delivered == Some(&finals.winner.config))
    }
}

/// The configurations that the study's winner may replace: those that it has met, and the present record's if
/// that is no longer valid. Another run may have written any other since the finals ended.
fn compared_with(study: &StudyStatus, problem: &Problem, file: &WisdomFile) -> Vec<Config> {
    let finalists =
        study.finals().into_iter().flat_map(|finals| finals.others.iter().chain([&finals.winner]));
    let mut configs: Vec<_> =
        finalists.chain(&study.tally.incumbent).map(|trial| trial.config.clone()).collect();
    if let Some((_, record)) = file.lookup(&study.device.name, study.problem_size)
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
