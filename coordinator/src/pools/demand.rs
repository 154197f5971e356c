//! Finds the work that waits for a pool.

use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Entry, JobStatus, Phase, PoolStatus, StudyStatus};

use crate::db::slots;
use crate::db::{Connection, jobs, pools, schedules, studies};
use crate::error::Result;
use crate::model::Platform;
use crate::policy::demand::{Work, awaits};

/// Whether the pool should bring a worker although no work waits. Schedules learn of its devices, and of a changed
/// driver, only from its workers.
pub(super) async fn needs_probe(db: &mut Connection, pool: &PoolStatus, every: Millis) -> Result<bool> {
    let is_overdue = pool.workers() == 0 && pools::unseen_for_ms(db, &pool.name).await? as f64 > every.0;
    Ok((pool.devices.is_empty() || is_overdue)
        && schedules::all(db, None).await?.iter().any(|row| !row.paused))
}

/// How many workers the pool lacks for the running jobs, if each is to have `share` to do.
pub(super) async fn lacking(db: &mut Connection, pool: &PoolStatus, share: Millis) -> Result<usize> {
    let present = slots::platforms(db).await?;
    let mut needs_one = false;
    let mut work = vec![Work::default(); pool.devices.len()];
    for job in jobs::running(db).await? {
        let (submission, all) = (jobs::submission(db, job).await?, studies::statuses(db, job).await?);
        for (position, entry) in submission.entries.iter().enumerate() {
            let own = of_entry(&all, position);
            needs_one |= is_awaited(entry, own, pool, &present);
            for study in own.iter().filter(|study| study.phase != Phase::Finished) {
                let at_hand = devices_for(entry, study, &present);
                // A device with another toolchain would have to start the study over, which is worth it only if the
                // study's own devices have gone.
                let suits = |device: &tunefleet_shared::device::Device| {
                    let is_done = own.iter().any(|other| {
                        other.toolchain == device.toolchain
                            && other.device == device.class
                            && other.phase == Phase::Finished
                    });
                    device.class == study.device
                        && entry.takes(device)
                        && !is_done
                        && (device.toolchain == study.toolchain || at_hand == 0)
                };
                let Some(at) = pool.devices.iter().position(suits) else { continue };
                let work = &mut work[at];
                work.devices = if work.studies == 0 { at_hand } else { work.devices.min(at_hand) };
                work.studies += 1;
                work.time.0 += study.work_left(&submission.settings.search).unwrap_or_default().0;
            }
        }
    }
    Ok(work.into_iter().map(|work| work.lacks(share)).fold(usize::from(needs_one), usize::max))
}

/// Why the job waits for pools.
pub(crate) fn reasons(
    job: &JobStatus,
    entries: &[Entry],
    pools: &[PoolStatus],
    present: &[Platform],
) -> Vec<String> {
    let is_needed = |pool: &&PoolStatus| {
        entries.iter().enumerate().any(|(position, entry)| {
            let own = of_entry(&job.studies, position);
            let is_idle = |study: &StudyStatus| {
                study.phase != Phase::Finished && devices_for(entry, study, present) == 0
            };
            is_awaited(entry, own, pool, present)
                || own.iter().any(|study| is_idle(study) && offers(pool, study))
        })
    };
    let describe = |pool: &PoolStatus| {
        let note = pool.requests.iter().find(|request| !request.note.is_empty()).map(|request| &request.note);
        match (&pool.error, note) {
            (Some(error), Some(note)) => {
                format!("the pool {} has asked for a worker again: {note}; before that: {error}", pool.name)
            }
            (Some(error), None) => format!("the pool {} fails, and will try again: {error}", pool.name),
            (None, Some(note)) => format!("the pool {} has asked for a worker: {note}", pool.name),
            (None, None) => format!("the pool {} is asking for a worker", pool.name),
        }
    };
    pools.iter().filter(is_needed).map(describe).collect()
}

pub(crate) fn offers(pool: &PoolStatus, study: &StudyStatus) -> bool {
    pool.devices.iter().any(|device| device.class == study.device)
}

pub(crate) fn of_entry(all: &[StudyStatus], position: usize) -> &[StudyStatus] {
    &all[all.partition_point(|study| study.entry < position)
        ..all.partition_point(|study| study.entry <= position)]
}

/// A class that is connected needs no worker from a pool, since it is about to get its study.
fn is_awaited(entry: &Entry, own: &[StudyStatus], pool: &PoolStatus, present: &[Platform]) -> bool {
    let here = present.iter().map(|platform| &platform.device).filter(|device| entry.takes(device));
    let classes: Vec<_> =
        own.iter().map(|study| &study.device).chain(here.map(|device| &device.class)).collect();
    awaits(entry, &classes, pool)
}

fn devices_for(entry: &Entry, study: &StudyStatus, present: &[Platform]) -> usize {
    let fits = |own: &&Platform| {
        own.device.class == study.device
            && own.device.toolchain == study.toolchain
            && entry.takes(&own.device)
    };
    present.iter().find(fits).map_or(0, |platform| platform.devices)
}
