//! A problem whose data files are on this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Input, Problem};
use tunefleet_shared::wire::Brief;

#[derive(Clone)]
pub struct Task {
    pub(crate) problem: Arc<Problem>,
    /// The digest of the encoded problem.
    pub(crate) digest: Digest,
    /// The digest of the sources alone, which problems of different sizes share.
    pub(crate) sources_digest: Digest,
    /// The data files, by their digests.
    pub(crate) data: BTreeMap<Digest, PathBuf>,
    pub(crate) brief: Brief,
    /// What this machine brought to its builds when its shard began. Binaries are reused only while that lasts.
    pub(crate) environment: Option<Digest>,
    /// Whether its launches are another problem's reference.
    pub(crate) is_reference: bool,
}

impl Task {
    pub(crate) fn new(problem: Problem, data: BTreeMap<Digest, PathBuf>) -> Self {
        Self::with_digest(Digest::of_bytes(&problem.encode()), problem, data)
    }

    /// For a problem whose digest is known already.
    pub(crate) fn with_digest(digest: Digest, problem: Problem, data: BTreeMap<Digest, PathBuf>) -> Self {
        let sources_digest = Digest::of(&problem.sources);
        Self {
            digest,
            sources_digest,
            problem: problem.into(),
            data,
            brief: Brief::default(),
            environment: None,
            is_reference: false,
        }
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// What is known of the study that it is measured for.
    pub fn brief(&self) -> &Brief {
        &self.brief
    }

    /// The same launches and inputs, with nothing to compare.
    pub(crate) fn unchecked(&self) -> Self {
        self.with_problem(self.problem.unchecked())
    }

    /// The same task, for a variant of its problem.
    pub(crate) fn with_problem(&self, problem: Problem) -> Self {
        Self {
            environment: self.environment,
            is_reference: self.is_reference,
            ..Self::new(problem, self.data.clone())
        }
    }
}

impl From<Input> for Task {
    fn from(input: Input) -> Self {
        Self::new(input.problem, input.data)
    }
}
