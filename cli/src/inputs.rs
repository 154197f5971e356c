//! Reads the files on the command line into problems that can share a wisdom folder.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use rayon::prelude::*;
use tunefleet_shared::capture::{self, SearchPaths};
use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem::{Checking, Input};
use tunefleet_shared::space::Count;
use tunefleet_shared::{FileError, wisdom};

use crate::view;

/// What a shell glob catches beside the captures.
fn is_bystander(path: &Path) -> bool {
    let name = path.to_string_lossy();
    path.is_dir() || name.ends_with(".bin") || name.ends_with(".bin.gz")
}

pub(crate) fn read(
    paths: &[PathBuf],
    search: &SearchPaths,
    checking: &Checking,
) -> anyhow::Result<Vec<Input>> {
    let captures: Vec<_> = paths.iter().filter(|path| !is_bystander(path)).collect();
    ensure!(
        !captures.is_empty(),
        "there is no capture among the inputs; name the .json files, as in captures/*.json"
    );
    let read = |path: &&PathBuf| {
        let mut input = capture::read(path, search)?;
        checking.apply(&mut input.problem).map_err(|cause| FileError::new(path, cause))?;
        Ok(input)
    };
    let inputs: Vec<Result<Input, FileError>> = captures.par_iter().map(read).collect();
    let inputs = inputs.into_iter().collect::<Result<Vec<_>, _>>()?;
    if let Some(rule) =
        checking.arguments.iter().find(|rule| inputs.iter().all(|i| rule.buffer(&i.problem).is_none()))
    {
        bail!("--arg: no input has an array as {}; arguments count from 0", rule.target());
    }
    without_clashes(inputs)
}

/// Drops a problem that is given twice, and refuses two whose records would get in each other's way.
pub(crate) fn without_clashes(inputs: Vec<Input>) -> anyhow::Result<Vec<Input>> {
    let mut kept: Vec<(String, Input)> = Vec::new();
    'inputs: for input in inputs {
        let (new, file) = (&input.problem, wisdom::file_name(&input.problem.key));
        for (_, earlier) in kept.iter().filter(|(other, _)| *other == file) {
            let (old, both) =
                (&earlier.problem, format!("{} and {}", earlier.path.display(), input.path.display()));
            if old == new {
                continue 'inputs;
            }
            ensure!(
                old.key == new.key,
                "{both}: the keys `{}` and `{}` both need {file}; rename one",
                old.key,
                new.key
            );
            ensure!(
                old.size != new.size,
                "{both} differ, but both are {}; only one can have the record",
                new.title()
            );
            let [old_names, new_names] =
                [old, new].map(|p| std::collections::BTreeSet::from_iter(p.space.names()));
            ensure!(
                old_names == new_names,
                "{both} have the key `{}` but other parameters; capture both anew",
                new.key
            );
        }
        kept.push((file, input));
    }
    Ok(kept.into_iter().map(|(_, input)| input).collect())
}

/// The valid configurations on a device. Fails if there are none.
pub(crate) fn count(input: &Input, device: &Attributes) -> Result<Count, FileError> {
    let domain = input.problem.domain(device).map_err(|cause| FileError::new(&input.path, cause))?;
    if let Some(reason) = domain.why_invalid(&input.problem.space.default_config()) {
        view::warn(format_args!(
            "{}: the default configuration is not valid: {reason}",
            input.path.display()
        ));
    }
    Ok(domain.count())
}
