//! Surveys what this machine brings to a problem, and remembers that for a short while.

use std::time::{Duration, Instant};

use tunefleet_shared::Digest;
use tunefleet_shared::device::BackendKind;

use super::{CompilePool, sources_of};
use crate::backends::survey::{ToolUse, survey};
use crate::task::Task;

/// A survey reads hundreds of headers, so the shards that start within this time share one.
const SURVEY_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) struct Survey {
    made: Instant,
    digest: Digest,
}

impl CompilePool {
    /// The task as a shard would have it, so that a study reuses what is built for it.
    pub async fn in_environment(&self, task: Task, backend: BackendKind) -> Task {
        Task { environment: self.environment(&task, backend).await.ok(), ..task }
    }

    /// A digest of all outside the problem that reaches its compilers and its kernels.
    pub(crate) async fn environment(&self, task: &Task, backend: BackendKind) -> anyhow::Result<Digest> {
        let uses = ToolUse::of(&task.problem, backend);
        let runs_programs = uses.iter().any(ToolUse::runs_programs);
        // People edit the headers and libraries of host code between two jobs, so each study gets its own survey.
        let key = Digest::of(&(task.sources_digest, &uses, task.brief.study.filter(|_| runs_programs)));
        self.surveys.remove_if(&key, |known| known.made.elapsed() > SURVEY_LIFE);
        let make = async {
            let digest = if runs_programs {
                let _turn = self.take_turn().await;
                self.compilers.survey(sources_of(task), &uses).await?
            } else {
                let problem = task.problem.clone();
                tokio::task::spawn_blocking(move || survey(&uses, &problem.sources)).await??
            };
            anyhow::Ok(Survey { made: Instant::now(), digest })
        };
        Ok(self.surveys.get_or_insert_async(&key, make).await?.digest)
    }
}
