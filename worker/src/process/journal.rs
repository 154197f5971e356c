//! A file in which an executor notes whose turn it is and who has failed, so that this outlasts its death.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tunefleet_measure::{Abort, Fault, Witness};
use tunefleet_shared::trial::Failure;

/// One line of the file. Candidates go by their positions in the group.
#[derive(Serialize, Deserialize)]
enum Entry {
    Turn(usize),
    Failure(usize, Failure),
}

pub(super) struct Journal {
    file: File,
    last_turn: Cell<Option<usize>>,
}

impl Journal {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create(path)?, last_turn: Cell::new(None) })
    }

    /// If it cannot be written, the culprit of a crash is found by running each candidate alone.
    fn note(&self, entry: &Entry) {
        if let Ok(line) = serde_json::to_string(entry) {
            drop((&self.file).write_all(format!("{line}\n").as_bytes()));
        }
    }
}

impl Witness for Journal {
    fn turn(&self, candidate: usize) {
        if self.last_turn.replace(Some(candidate)) != Some(candidate) {
            self.note(&Entry::Turn(candidate));
        }
    }

    fn failure(&self, candidate: usize, failure: &Failure) {
        self.note(&Entry::Failure(candidate, failure.clone()));
    }
}

/// Lays the fault that ended an executor on the candidate whose turn it was. It gives the fault back if none had begun.
pub(super) fn read_abort(path: &Path, fault: Fault) -> Result<Abort, Fault> {
    let mut turn = None;
    let mut earlier_failures = Vec::new();
    for entry in std::fs::read_to_string(path).unwrap_or_default().lines().flat_map(serde_json::from_str) {
        match entry {
            Entry::Turn(candidate) => turn = Some(candidate),
            Entry::Failure(candidate, failure) => earlier_failures.push((candidate, failure)),
        }
    }
    match turn {
        Some(candidate) => Ok(Abort { candidate, fault, repetition: None, earlier_failures }),
        None => Err(fault),
    }
}
