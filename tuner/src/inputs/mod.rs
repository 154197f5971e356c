//! Reads files and problems built in memory into problems that can share a wisdom folder.

mod builder;
pub(crate) mod replay;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rayon::prelude::*;
use tunefleet_shared::capture::{self, SearchPaths};
use tunefleet_shared::device::Attributes;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::problem::{ArgumentRule, Checking, Input, Problem, ProblemSize};
use tunefleet_shared::problem_file::{self, Declared};
use tunefleet_shared::selector::sizes::representatives;
use tunefleet_shared::space::{Count, Domain};
use tunefleet_shared::{FileError, Invalid, wisdom};

pub use self::builder::{Element, ProblemBuilder};
pub use self::replay::ReplayOptions;
use crate::event::Events;

/// The ends of the names of data files, which a shell's glob catches beside the problems.
const DATA_FILE_ENDINGS: [&str; 4] = [".bin", ".bin.gz", ".npy", ".schema.json"];

/// Where problems come from.
#[derive(Clone)]
pub enum Source {
    /// A capture, a TOML problem file or a T1 file. Data files and folders are skipped.
    File(PathBuf),
    Memory(ProblemBuilder),
}

impl From<ProblemBuilder> for Source {
    fn from(builder: ProblemBuilder) -> Self {
        Self::Memory(builder)
    }
}

impl Source {
    fn is_skipped(&self) -> bool {
        let Self::File(path) = self else { return false };
        path.is_dir() || DATA_FILE_ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending))
    }

    /// Judges by the name alone, so that it is known before the file is read.
    pub(crate) fn may_be_capture(&self) -> bool {
        matches!(self, Self::File(path) if !has_extension(path, "toml"))
    }
}

/// What the winner is best at.
#[derive(Debug, Clone)]
pub struct Goal {
    /// `time`, `energy`, or a metric of the problem.
    pub name: String,
    pub maximize: bool,
}

#[derive(Clone, Default)]
pub struct ReadOptions {
    pub paths: SearchPaths,
    pub checking: Checking,
    /// Parameters that keep one value. Each entry is `NAME=VALUE,...`.
    pub pins: Vec<String>,
    /// Whether outputs that have no reference are compared with those of the default configuration.
    pub default_is_reference: bool,
    /// Hardware counters that become metrics of every problem. Each entry is `COUNTER` or `NAME=COUNTER`.
    pub counters: Vec<String>,
    /// By default the winner takes the least time.
    pub goal: Option<Goal>,
    /// Whether nothing will be compiled, so that a T1 file need not come with its kernel.
    pub space_is_enough: bool,
    /// A Unix socket at which the caller judges the outputs that have no reference. Only this machine can reach it.
    pub checker_socket: Option<PathBuf>,
}

impl ReadOptions {
    pub(crate) fn read(&self, sources: &[Source], events: &Events) -> anyhow::Result<Vec<Input>> {
        let sources: Vec<_> = sources.iter().filter(|source| !source.is_skipped()).collect();
        ensure!(
            !sources.is_empty(),
            "there is no capture or problem file among the inputs; name the files, as in captures/*.json"
        );
        let each: Vec<_> = sources.par_iter().map(|source| self.read_one(source, events)).collect();
        let mut inputs = Vec::new();
        for read in each {
            inputs.extend(read?);
        }
        let is_unused =
            |rule: &&ArgumentRule| inputs.iter().all(|input| rule.buffer(&input.problem).is_none());
        if let Some(rule) = self.checking.arguments.iter().find(is_unused) {
            bail!("--arg: no input has an array as {}; arguments count from 0", rule.target());
        }
        without_clashes(inputs)
    }

    fn read_one(&self, source: &Source, events: &Events) -> Result<Vec<Input>, FileError> {
        let Declared { mut inputs, warnings } = match source {
            Source::Memory(builder) => builder.read(&self.paths)?,
            Source::File(path) if problem_file::is_one(path) => {
                problem_file::read(path, &self.paths, !self.space_is_enough)?
            }
            Source::File(path) => {
                Declared { inputs: vec![capture::read(path, &self.paths)?], warnings: Vec::new() }
            }
        };
        if let Some(input) = inputs.first() {
            warnings
                .iter()
                .for_each(|warning| events.warn(format_args!("{}: {warning}", input.path.display())));
        }
        for Input { problem, path, .. } in &mut inputs {
            self.apply_choices(problem).map_err(|cause| FileError::new(path, cause))?;
            problem.checker_socket.clone_from(&self.checker_socket);
            if self.default_is_reference {
                take_default_as_reference(problem, path, events)
                    .map_err(|cause| FileError::new(path, cause))?;
            }
            if problem.size.narrow().is_none() {
                events.warn(format_args!("{}: Kernel Launcher's C++ library keeps 32 bits of a size, and would take the record of {} for another size's", path.display(), problem.size));
            }
            self.checking.apply(problem).map_err(|cause| FileError::new(path, cause))?;
        }
        Ok(inputs)
    }

    /// Applies the pins, the counters and the objective.
    fn apply_choices(&self, problem: &mut Problem) -> Result<(), Invalid> {
        problem.space.pin(&self.pins.join(",")).map_err(|cause| cause.within("--pin"))?;
        for counter in &self.counters {
            problem.add_counter(counter).map_err(|cause| cause.within("--counter"))?;
        }
        if let Some(Goal { name, maximize }) = &self.goal {
            problem.objective = Objective::named(problem, name, *maximize)?;
        }
        Ok(())
    }
}

/// A default that is not valid may compute anything, so a valid configuration takes its place.
fn take_default_as_reference(problem: &mut Problem, path: &Path, events: &Events) -> Result<(), Invalid> {
    let domain = problem.domain(&Attributes::typical())?;
    let default = problem.space.default_config();
    let config = match domain.why_invalid(&default) {
        None => default.clone(),
        Some(_) => domain.config(
            &domain
                .start()
                .ok_or_else(|| Invalid("no valid configuration was found for --reference".into()))?,
        ),
    };
    let file = path.display();
    let name = config.describe(&problem.space.names());
    let is_default = config == default;
    if !problem.take_reference_from(config) {
        events.note(format_args!("{file}: --reference changes nothing, since no output lacks a reference"));
    } else if !is_default {
        events
            .warn(format_args!("{file}: the default configuration is not valid, so the reference is {name}"));
    }
    Ok(())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Replaces each folder by the captures and problem files in it. A folder beside a named file is skipped, since a
/// glob has caught it.
pub(crate) fn with_folders_opened(sources: &[Source]) -> anyhow::Result<Vec<Source>> {
    let paths =
        sources.iter().filter_map(|source| if let Source::File(path) = source { Some(path) } else { None });
    let beside_files: BTreeSet<_> = paths.filter(|path| !path.is_dir()).map(|path| path.parent()).collect();
    let mut opened = Vec::new();
    for source in sources {
        match source {
            Source::File(folder) if folder.is_dir() && !beside_files.contains(&folder.parent()) => {
                let entries = folder.read_dir().with_context(|| folder.display().to_string())?;
                let mut files = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
                files.retain(|path| has_extension(path, "json") || has_extension(path, "toml"));
                files.sort();
                opened.extend(files.into_iter().map(Source::File));
            }
            other => opened.push(other.clone()),
        }
    }
    Ok(opened)
}

/// Drops a problem that is given twice, and refuses two whose records would get in each other's way.
fn without_clashes(inputs: Vec<Input>) -> anyhow::Result<Vec<Input>> {
    let mut kept: Vec<Input> = Vec::new();
    let mut first_of_file = HashMap::new();
    let mut of_record = HashMap::new();
    for input in inputs {
        let new = &input.problem;
        let file = wisdom::file_name(&new.key);
        let both = |earlier: &Input| format!("{} and {}", earlier.path.display(), input.path.display());
        if let Some(earlier) = kept.get(*first_of_file.entry(file.clone()).or_insert(kept.len())) {
            let old = &earlier.problem;
            ensure!(
                old.key == new.key,
                "{}: the keys `{}` and `{}` both need {file}; rename one",
                both(earlier),
                old.key,
                new.key
            );
            let [old_names, new_names] = [old, new].map(|problem| BTreeSet::from_iter(problem.space.names()));
            ensure!(
                old_names == new_names,
                "{} have the key `{}` but other parameters; capture both anew, or give one another key",
                both(earlier),
                new.key
            );
        }
        match kept.get(*of_record.entry((file, new.size)).or_insert(kept.len())) {
            None => kept.push(input),
            Some(earlier) => ensure!(
                earlier.problem == *new,
                "{} differ, but both are {}; only one can have the record",
                both(earlier),
                new.title()
            ),
        }
    }
    Ok(kept)
}

/// Counts the valid configurations on a device, and those left out because a restriction cannot be computed for
/// them. It fails if none is valid.
pub(crate) fn count(input: &Input, device: &Attributes, events: &Events) -> Result<(Count, u128), FileError> {
    let domain = input.problem.domain(device).map_err(|cause| FileError::new(&input.path, cause))?;
    if let Some(reason) = domain.why_invalid(&input.problem.space.default_config()) {
        events
            .warn(format_args!("{}: the default configuration is not valid: {reason}", input.path.display()));
    }
    if let Some(count) = domain.count_over_limits() {
        events.note(format_args!(
            "{}: {count} configurations are left out, since their blocks exceed the device's limits",
            input.path.display()
        ));
    }
    if let Some(count) = input.problem.count_over_plain_shared_memory(&domain, device) {
        events.warn(format_args!(
        "{}: {count} configurations cannot run, since Kernel Launcher gives a block only 48 KiB of shared memory; \
         `tunefleet init --from` makes a problem file, which has no such limit", input.path.display()));
    }
    Ok((domain.count(), warn_of_uncomputable(input, &domain, events)))
}

/// For a job whose devices are not known yet.
pub(crate) fn warn_of_uncomputable_on_typical(input: &Input, events: &Events) {
    if let Ok(domain) = input.problem.domain(&Attributes::typical()) {
        warn_of_uncomputable(input, &domain, events);
    }
}

/// Returns how many there are.
fn warn_of_uncomputable(input: &Input, domain: &Domain, events: &Events) -> u128 {
    let Some((count, example)) = domain.uncomputable() else { return 0 };
    events.warn(format_args!(
        "{}: {count} configurations are left out, since a restriction cannot be computed for them ({example})",
        input.path.display()
    ));
    count.configurations
}

/// Keeps, for each key, the `count` sizes that stand best for all of its sizes.
pub(crate) fn keep_representatives(inputs: &mut Vec<Input>, count: Option<NonZero<usize>>, events: &Events) {
    let Some(count) = count.map(NonZero::get) else { return };
    let mut sizes_by_key: BTreeMap<String, Vec<ProblemSize>> = BTreeMap::new();
    for Input { problem, .. } in inputs.iter() {
        sizes_by_key.entry(problem.key.clone()).or_default().push(problem.size);
    }
    for (key, sizes) in sizes_by_key.iter_mut().filter(|(_, sizes)| sizes.len() > count) {
        events.note(format_args!("`{key}`: tuning {count} of its {} sizes", sizes.len()));
        *sizes = representatives(sizes, count).into_iter().map(|position| sizes[position]).collect();
    }
    inputs.retain(|input| sizes_by_key[&input.problem.key].contains(&input.problem.size));
}
