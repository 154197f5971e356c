//! Runs a problem's reference, which turns it into a problem whose expected outputs are files.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use tempfile::TempDir;
use tunefleet_shared::Digest;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Blob, Input};

use crate::backend::Task;
use crate::compile::CompilePool;
use crate::device::LocalDevice;
use crate::machine::Machine;

/// How many problems' outputs a device keeps.
const KEPT: usize = 3;

pub(crate) struct Settled {
    /// The digest of the problem that it was made from.
    origin: Digest,
    pub task: Task,
    _files: TempDir,
}

impl LocalDevice {
    /// `None` if the task has no reference to run.
    pub(crate) async fn settle(&self, task: &Task) -> anyhow::Result<Option<Arc<Settled>>> {
        if task.problem.reference.is_none() {
            return Ok(None);
        }
        let mut kept = self.settled.lock().await;
        if !kept.iter().any(|settled| settled.origin == task.digest) {
            let mut input =
                Input { path: Default::default(), problem: (*task.problem).clone(), data: task.data.clone() };
            let files = tempfile::Builder::new().prefix("tunefleet-").tempdir()?;
            self.run_reference(&mut input, files.path()).await?;
            kept.truncate(KEPT - 1);
            kept.insert(0, Arc::new(Settled { origin: task.digest, task: input.into(), _files: files }));
        }
        Ok(kept.iter().find(|settled| settled.origin == task.digest).cloned())
    }

    async fn run_reference(
        &self,
        Input { problem, data, .. }: &mut Input,
        folder: &Path,
    ) -> anyhow::Result<()> {
        let mut outputs = Vec::new();
        if let Some((reference, config)) = problem.reference_problem() {
            let task = Task::of(reference, data.clone());
            let files = Vec::from_iter(
                problem.awaited().into_iter().map(|at| (at, folder.join(format!("{}-{at}", task.digest)))),
            );
            self.save(&task, &config, files.clone()).await.context("the reference fails")?;
            for (_, path) in files {
                let blob = Blob::of_file(&path)?;
                data.insert(blob.digest, path);
                outputs.push(blob);
            }
        }
        problem.settle_reference(outputs);
        Ok(())
    }
}

/// Runs the references that are host code for a GPU's problem, so that workers need not.
/// Their outputs last as long as the folder.
pub async fn compute_on_host(inputs: &mut [Input]) -> anyhow::Result<Option<TempDir>> {
    let is_apart = |input: &&mut Input| {
        let first = input.problem.reference.as_ref().and_then(|reference| reference.launches.first());
        first.is_some_and(|launch| launch.language.backend() != input.problem.language().backend())
    };
    let apart: Vec<_> = inputs.iter_mut().filter(is_apart).collect();
    if apart.is_empty() {
        return Ok(None);
    }
    let (mut machine, folder) =
        (Machine::default(), tempfile::Builder::new().prefix("tunefleet-").tempdir()?);
    machine.add(BackendKind::Host).await.context("cannot run the reference")?;
    let host = machine.open(&CompilePool::open(), false).remove(0);
    for input in apart {
        host.run_reference(input, folder.path()).await.with_context(|| input.path.display().to_string())?;
    }
    Ok(Some(folder))
}
