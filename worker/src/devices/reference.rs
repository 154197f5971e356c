//! Runs a problem's reference, which turns it into a problem whose expected outputs are files.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Blob, Input};
use tunefleet_shared::space::Config;

use crate::task::Task;

/// A problem whose reference has been run.
pub(super) struct Computed {
    /// A digest of the problem that it was made from, and of the environment in which it ran.
    pub origin: Digest,
    pub task: Task,
    pub _files: TempDir,
}

/// The one launch that computes a problem's expected outputs.
pub(super) struct ReferenceRun {
    pub task: Task,
    pub config: Config,
    /// Where each of the buffers that it computes is to be written.
    pub files: Vec<(usize, PathBuf)>,
}

impl ReferenceRun {
    /// None if no buffer waits for a reference.
    pub(super) fn of(input: &Input, folder: &Path) -> Option<Self> {
        let (reference, config) = input.problem.reference_problem()?;
        let task = Task::new(reference, input.data.clone());
        let file = |buffer: usize| (buffer, folder.join(format!("{}-{buffer}", task.digest)));
        let files = input.problem.awaited().into_iter().map(file).collect();
        Some(Self { task, config, files })
    }
}

/// Puts the files that a [`ReferenceRun`] has written in the place of the problem's reference.
pub(super) fn adopt_outputs(input: &mut Input, files: Vec<(usize, PathBuf)>) -> std::io::Result<()> {
    let mut outputs = Vec::new();
    for (_, path) in files {
        let blob = Blob::of_file(&path)?;
        input.data.insert(blob.digest, path);
        outputs.push(blob);
    }
    input.problem.settle_reference(outputs);
    Ok(())
}
