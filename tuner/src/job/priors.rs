//! Reads the files that steer a search.

use std::path::Path;

use tunefleet_shared::FileError;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::recording::{Prior, Recording};
use tunefleet_shared::wisdom::{self, WisdomFile};

pub(super) enum PriorFile {
    Results(Box<Recording>),
    Wisdom(WisdomFile),
}

impl PriorFile {
    pub(super) fn read(path: &Path) -> Result<Self, FileError> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wisdom")) {
            wisdom::read_file(path).map(Self::Wisdom)
        } else {
            Recording::read(path).map(|recording| Self::Results(recording.into()))
        }
    }

    /// None unless it has configurations of the problem's space.
    pub(super) fn prior_for(&self, problem: &Problem) -> Option<Prior> {
        match self {
            Self::Results(recording) => Prior::of(recording, &problem.space),
            Self::Wisdom(file) => Prior::of_wisdom(file, problem),
        }
    }
}
