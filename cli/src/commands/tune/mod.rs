//! `tunefleet tune`.

mod plan;

use std::collections::HashMap;

use tokio::task::block_in_place;
use tunefleet_shared::wire::{Delivery, JobState, JobStatus, StudyId};
use tunefleet_shared::wisdom::{Folder, Merge, Record};

use tunefleet_worker::{CompilePool, LocalDevice};

use self::plan::Plan;
use crate::args::Tune;
use crate::exit::{Exit, OrBadInput};
use crate::local::{Ended, Item, Local};
use crate::state::State;
use crate::view::summary;
use crate::view::timings::Timings;
use crate::view::{self, Output};

pub(super) async fn run(args: Tune, output: Output) -> Result<(), Exit> {
    let (mut timings, folder, pool) = (Timings::start(), Folder(args.output.clone()), CompilePool::open());
    let Plan { items, devices, files: _kept } = Plan::make(&args, &folder, &pool).await.or_bad_input()?;
    timings.lap("reading the inputs and finding the devices");
    if items.is_empty() {
        summary::print(output, &[]);
        return Ok(());
    }
    let state = block_in_place(|| State::take(args.state.as_deref())).or_bad_input()?;
    args.cache.open(&pool, &state.folder, None).or_bad_input()?;
    devices.real.iter().for_each(LocalDevice::warm_up);
    let local = Local::start(state).await.or_bad_input()?;
    timings.lap("opening the state folder");

    let mut courier = Courier { items: &items, folder, deliveries: HashMap::new() };
    let settings = args.search.settings(args.measuring.protocol(items.iter().map(|item| &item.input)));
    let count = devices.real.len() + devices.replays.len();
    let Ended { status, worked, ledger } =
        local.run(devices, &items, settings, super::stop_signal()?, |status| courier.deliver(status)).await?;
    timings.lap("tuning");
    timings.detail(ledger.totals(), count);
    summary::print(output, &status.studies);
    let written = match &args.results {
        Some(file) => file.write(&local.client, &status.studies).await,
        None => Ok(()),
    };
    let cleaned = local.remove_data(status.job.id).await.and(local.stop().await);
    timings.lap("writing the results and closing");
    if args.timings {
        timings.say(pool.usage());
    }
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
