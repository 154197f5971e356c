//! How a job is doing, and why it waits.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tunefleet_shared::Digest;
use tunefleet_shared::device::{BackendKind, Needs, Reach};
use tunefleet_shared::wire::{
    FleetDevice, JobId, JobState, JobStatus, Phase, StudyStatus, Submission, WorkerFinding,
};

use crate::Coordinator;
use crate::db::{Connection, channels, jobs, pools, shards, slots, studies};
use crate::error::Result;
use crate::pools::demand;

/// A job's status shows this many findings. The list of devices has them all.
const MAX_FINDINGS: usize = 20;

impl Coordinator {
    pub(crate) async fn job_status(&self, id: JobId) -> Result<JobStatus> {
        let submission = self.submission(id).await?;
        let mut db = self.db.connection().await?;
        // The state is read first, so that a finished job shows only finished studies.
        let job = jobs::summary(&mut db, id).await?;
        let studies = studies::statuses(&mut db, id).await?;
        let mut status = JobStatus {
            job,
            settings: submission.settings,
            publishing: submission.publishing.clone(),
            waiting: Vec::new(),
            findings: Vec::new(),
            studies,
        };
        if status.job.state == JobState::Running {
            status.waiting.extend(reasons(&mut db, &submission, &status).await?);
        }
        if status.job.state == JobState::Running || StudyStatus::unanswered(&status.studies).next().is_some()
        {
            status.findings = findings(&mut db, &submission).await?;
        }
        Ok(status)
    }
}

/// The findings of the workers whose devices the job would take, each once, the gravest first.
async fn findings(db: &mut Connection, submission: &Submission) -> Result<Vec<WorkerFinding>> {
    let mut all = Vec::new();
    for FleetDevice { host, device, findings, .. } in slots::with_findings(db).await? {
        if submission.entries.iter().any(|entry| entry.takes(&device)) {
            all.extend(findings.into_iter().map(|finding| WorkerFinding { host: host.clone(), finding }));
        }
    }
    all.sort_by_cached_key(|found| {
        (Reverse(found.finding.severity), found.host.clone(), found.finding.to_string())
    });
    all.dedup();
    all.truncate(MAX_FINDINGS);
    Ok(all)
}

async fn reasons(
    db: &mut Connection,
    submission: &Submission,
    status: &JobStatus,
) -> Result<BTreeSet<String>> {
    let (job, all) = (status.job.id, &status.studies);
    let (present, at_work) = (slots::platforms(db).await?, shards::at_work(db).await?);
    let pools = pools::all(db).await?;
    let mut reasons = BTreeSet::from_iter(demand::reasons(status, &submission.entries, &pools, &present));
    // A pool whose devices are not known yet may have any.
    for (position, entry) in
        submission.entries.iter().enumerate().filter(|_| pools.iter().all(|pool| !pool.devices.is_empty()))
    {
        let offered = pools.iter().flat_map(|pool| &pool.devices).filter(|device| entry.takes(device));
        let studied = demand::of_entry(all, position).iter().map(|study| &study.device);
        let unmet =
            entry.devices.unmet(&studied.chain(offered.map(|device| &device.class)).collect::<Vec<_>>());
        reasons.extend(unmet.iter().map(|what| no_worker(what, entry.needs)));
    }
    let mut seen = BTreeSet::new();
    for study @ StudyStatus { device: class, toolchain, entry, .. } in
        all.iter().filter(|study| study.phase != Phase::Finished)
    {
        let platform: Digest = slots::platform_of(class, toolchain);
        if !seen.insert(platform) || at_work.contains(&(platform, job)) {
            continue;
        }
        let needs = submission.entries[*entry].needs;
        let others: Vec<_> =
            at_work.iter().filter(|(busy, _)| *busy == platform).map(|(_, job)| job.to_string()).collect();
        if present.iter().any(|own| own.digest == platform && own.device.reach < needs.reach) {
            reasons.insert(no_worker(&format!("a device of the class {class}"), needs));
        } else if !others.is_empty() {
            reasons
                .insert(format!("the devices of the class {class} are busy with job {}", others.join(", ")));
        } else if present.iter().all(|platform| platform.device.class != *class)
            && !pools.iter().any(|pool| demand::offers(pool, study))
        {
            let quarantined = slots::fleet(db).await?.iter().any(|known| known.device.class == *class);
            reasons.insert(match quarantined {
                true => format!(
                    "every device of the class {class} is quarantined or drained; see `tunefleet devices`"
                ),
                false => format!("the workers of the class {class} have gone; start one, or cancel the job"),
            });
        }
    }
    if seen.is_empty() && channels::head(db, &status.job.channel).await?.is_behind() {
        reasons.insert("the wisdom is not in the object store yet; the coordinator's log says why".into());
    }
    Ok(reasons)
}

fn no_worker(what: &str, needs: Needs) -> String {
    let kind = match needs.backend {
        BackendKind::Opencl => " for OpenCL",
        BackendKind::Hip => " for HIP",
        BackendKind::Vulkan => " for Vulkan",
        BackendKind::Host => " for C, C++ and Fortran",
        BackendKind::Cuda | BackendKind::Replay => "",
    };
    let option = if needs.reach == Reach::HostCode { " --allow-host-code" } else { "" };
    format!("no worker offers {what}{kind}; start one with `tunefleet work{option}`")
}
