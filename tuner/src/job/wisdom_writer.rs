//! Merges each winner into a folder of wisdom as soon as it is known.

use std::collections::HashMap;

use tokio::task::block_in_place;
use tunefleet_shared::wire::{Delivery, JobStatus, StudyId};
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
        for study in &mut status.studies {
            let Some(record) = Record::of(study) else { continue };
            let folder = &self.folder;
            let problem = &self.items[study.entry].input.problem;
            let deliver = || Delivery {
                file: folder.path(&problem.key).display().to_string(),
                merge: block_in_place(|| folder.merge(problem, &record))
                    .unwrap_or_else(|error| Merge::Refused(error.cause)),
            };
            study.delivery = Some(self.deliveries.entry(study.id).or_insert_with(deliver).clone());
        }
    }
}
