//! `tunefleet tune`.

mod plan;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tokio::task::{JoinHandle, block_in_place};
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Delivery, Entry, JobId, JobState, JobStatus, Selector, StudyId, Submission};
use tunefleet_shared::wisdom::{Folder, Merge, Record};
use tunefleet_worker::{CudaDevice, ReplayDevice};

use self::plan::{Item, Plan};
use crate::args::Tune;
use crate::exit::{Exit, OrBadInput};
use crate::local::Local;
use crate::state::State;
use crate::view::progress::Progress;
use crate::view::summary;
use crate::view::{self, Output};

const POLL: Duration = Duration::from_millis(40);

pub(super) async fn run(args: Tune, output: Output) -> Result<(), Exit> {
    let folder = Folder(args.output.clone());
    let Plan { items, replays, gpus } = block_in_place(|| Plan::make(&args, &folder)).or_bad_input()?;
    if items.is_empty() {
        summary::print(output, &[]);
        return Ok(());
    }
    let state = block_in_place(|| State::take(args.state.as_deref())).or_bad_input()?;
    let local = Local::start(state).await.or_bad_input()?;
    let client = local.client.clone();
    // After a driver upgrade, an interrupted run's finished studies are no longer this run's.
    let devices = replays.iter().map(ReplayDevice::device).chain(gpus.iter().map(CudaDevice::device));
    let scope =
        Some(Digest::of(&devices.map(|device| device.toolchain.to_string()).collect::<BTreeSet<_>>()));
    let mut worker = local.worker().await?;
    worker.add(replays).await?;
    worker.add(gpus).await?;

    let mut entries = Vec::new();
    for Item { input, classes, incumbents } in &items {
        let devices = Selector::Classes(classes.clone());
        entries.push(Entry { problem: client.upload(input).await?, devices, incumbents: incumbents.clone() });
    }
    let submitted = client
        .submit(&Submission { entries, settings: args.search.settings(&args.measuring), priority: 0, scope })
        .await?;
    if submitted.resumed {
        view::say("resuming the run that was interrupted");
    }

    let stop = super::stop_signal()?;
    let stop_worker = stop.child_token();
    let working = tokio::spawn(worker.run(Some(submitted.job), stop_worker.clone()));
    let mut follower =
        Follower { client: &client, job: submitted.job, items: &items, folder, deliveries: HashMap::new() };
    let followed = follower.follow(&stop, &working).await;
    stop_worker.cancel();
    let worked = working.await?;
    let status = follower.look().await?;
    summary::print(output, &status.studies);
    let written = match &args.results {
        Some(file) => file.write(&client, &status.studies).await,
        None => Ok(()),
    };
    let cleaned = local.remove_data(submitted.job).await.and(local.stop().await);
    if let Err(error) = worked.and(followed).and(written).and(cleaned) {
        view::say(format_args!("error: {error:#}"));
        return Err(Exit::Reported);
    }
    if status.job.state == JobState::Running {
        view::say("interrupted; what was measured is kept, and the same command resumes");
        return Err(Exit::Interrupted);
    }
    summary::verdict(&status.studies)
}

/// Watches the job, and merges each winner as soon as it is known.
struct Follower<'a> {
    client: &'a Client,
    job: JobId,
    items: &'a [Item],
    folder: Folder,
    deliveries: HashMap<StudyId, Delivery>,
}

impl Follower<'_> {
    async fn follow(
        &mut self,
        stop: &CancellationToken,
        working: &JoinHandle<anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let mut progress = Progress::new();
        while !stop.is_cancelled() {
            let began = Instant::now();
            let status = self.look().await?;
            progress.show(&status);
            if status.job.state != JobState::Running {
                break;
            } else if working.is_finished() && !stop.is_cancelled() {
                return Err(anyhow!("the worker has stopped"));
            }
            // A job of many studies is slow to look at, and the worker needs the database too.
            tokio::time::sleep(POLL.max(began.elapsed()).min(10 * POLL)).await;
        }
        Ok(())
    }

    /// The job's status, with what became of each winner here.
    async fn look(&mut self) -> anyhow::Result<JobStatus> {
        let mut status = self.client.job(self.job).await?;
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
        Ok(status)
    }
}
