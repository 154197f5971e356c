//! Launches a candidate once, in an executor that runs under a sanitizer.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::problem::Binary;
use tunefleet_shared::trial::{Failure, FailureKind};

use super::child::{Child, ChildProgram};
use super::executor::{Reply, Request};
use super::supervisor::set_up;
use crate::backends::{FoundDevice, Sanitizer};
use crate::task::Task;

/// The search for races makes a kernel up to a thousand times slower.
const LAUNCH_LIMIT: Duration = Duration::from_secs(1800);
/// How long a sanitizer may take to print its summary.
const EXIT_LIMIT: Duration = Duration::from_secs(60);
/// The first finding is near the start of the log, unless the kernel itself prints this much.
const MAX_LOG_BYTES: u64 = 64 << 20;

pub(super) struct SanitizedRun<'a> {
    pub program: &'a ChildProgram,
    pub found: &'a FoundDevice,
    pub support: Option<Arc<Binary>>,
    pub task: &'a Task,
    pub candidate: &'a Candidate,
}

impl SanitizedRun<'_> {
    /// What the sanitizer finds, if anything. It fails if the sanitizer could not do its work.
    ///
    /// A finding is provisional: a user who does not ask for the sanitizers may accept what they report.
    pub(super) async fn under(&self, sanitizer: &Sanitizer) -> anyhow::Result<Option<Failure>> {
        let mut file = tempfile::tempfile()?;
        let launched = self.launch(sanitizer, &file).await;
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(MAX_LOG_BYTES).read_to_end(&mut bytes)?;
        let log = String::from_utf8_lossy(&bytes);

        let name = sanitizer.name;
        let is_finding = |line: &&str| sanitizer.findings.iter().any(|words| line.contains(words));
        let reason = match (log.lines().find(is_finding), launched) {
            (Some(line), _) => format!("{name} reports: {}\n{log}", line.trim_matches(['=', ' '])),
            (None, Err(Fault::Config(failure))) if !failure.provisional => {
                format!("under {name}, {failure}\n{log}")
            }
            (None, Err(fault)) => bail!("cannot run under {name}: {fault:#}: {}", log.trim()),
            (None, Ok(())) if sanitizer.all_clear.is_none_or(|words| log.contains(words)) => return Ok(None),
            (None, Ok(())) => bail!("{name} has not checked the kernel: {}", log.trim()),
        };
        Ok(Some(Failure::new(FailureKind::WrongOutput, reason).into_provisional()))
    }

    async fn launch(&self, sanitizer: &Sanitizer, log: &std::fs::File) -> Result<(), Fault> {
        let Task { digest, problem, data, .. } = self.task;
        let mut executor = Child::start_sanitized(self.program, sanitizer, log).await?;
        let open = Request::Open {
            backend: self.found.device.class.backend,
            address: self.found.address.clone(),
            support: self.support.clone(),
            has_guards: false,
        };
        set_up(&mut executor, &open).await?;
        set_up(
            &mut executor,
            &Request::Load {
                digest: *digest,
                problem: problem.clone(),
                data: data.clone(),
                precisions: vec![self.candidate.precision.clone()],
            },
        )
        .await?;
        let launch = Request::Save {
            problem: *digest,
            candidate: self.candidate.clone(),
            files: Vec::new(),
            limit: LAUNCH_LIMIT,
        };
        let answer: Result<Result<Reply, Fault>, _> = executor.ask(&launch, LAUNCH_LIMIT + EXIT_LIMIT).await;
        executor.dismiss(EXIT_LIMIT).await;
        answer.context("the executor process")?.map(drop)
    }
}
