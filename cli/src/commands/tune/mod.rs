//! `tunefleet tune`.

mod plan;

use std::collections::HashMap;

use tokio::task::block_in_place;
use tunefleet_shared::wire::{Delivery, Entry, JobState, JobStatus, Selector, StudyId};
use tunefleet_shared::wisdom::{Folder, Merge, Record};

use self::plan::{Item, Plan};
use crate::args::Tune;
use crate::exit::{Exit, OrBadInput};
use crate::local::{Ended, Local};
use crate::state::State;
use crate::view::summary;
use crate::view::{self, Output};

pub(super) async fn run(args: Tune, output: Output) -> Result<(), Exit> {
    let folder = Folder(args.output.clone());
    let Plan { items, devices, files: _kept } = Plan::make(&args, &folder).await.or_bad_input()?;
    if items.is_empty() {
        summary::print(output, &[]);
        return Ok(());
    }
    let state = block_in_place(|| State::take(args.state.as_deref())).or_bad_input()?;
    let local = Local::start(state).await.or_bad_input()?;
    let mut entries = Vec::new();
    for Item { input, classes, incumbents } in &items {
        let (devices, needs) = (Selector::Classes(classes.clone()), input.problem.needs());
        entries.push(Entry {
            problem: local.client.upload(input).await?,
            devices,
            incumbents: incumbents.clone(),
            needs,
        });
    }
    let mut courier = Courier { items: &items, folder, deliveries: HashMap::new() };
    let settings = args.search.settings(&args.measuring);
    let Ended { status, worked } = local
        .run(devices, entries, settings, super::stop_signal()?, |status| courier.deliver(status))
        .await?;
    summary::print(output, &status.studies);
    let written = match &args.results {
        Some(file) => file.write(&local.client, &status.studies).await,
        None => Ok(()),
    };
    let cleaned = local.remove_data(status.job.id).await.and(local.stop().await);
    if let Err(error) = worked.and(written).and(cleaned) {
        view::say(format_args!("error: {error:#}"));
        return Err(Exit::Reported);
    }
    if status.job.state == JobState::Running {
        view::say("interrupted; what was measured is kept, and the same command resumes");
        return Err(Exit::Interrupted);
    }
    summary::verdict(&status.studies)
}

/// Merges each winner as soon as it is known.
struct Courier<'a> {
    items: &'a [Item],
    folder: Folder,
    deliveries: HashMap<StudyId, Delivery>,
}

impl Courier<'_> {
    /// Notes in the status what became of each winner.
    fn deliver(&mut self, status: &mut JobStatus) {
        for study in &mut status.studies {
            let Some(record) = Record::of(study) else { continue };
            let (folder, problem) = (&self.folder, &self.items[study.entry].input.problem);
            let deliver = || Delivery {
                file: folder.path(&problem.key).display().to_string(),
                merge: block_in_place(|| folder.merge(problem, &record))
                    .unwrap_or_else(|error| Merge::Refused(error.cause)),
            };
            study.delivery = Some(self.deliveries.entry(study.id).or_insert_with(deliver).clone());
        }
    }
}
