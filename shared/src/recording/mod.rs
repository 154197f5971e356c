//! Measurements of one problem on one device, made earlier or by another tool.

mod contents;
mod kernel_tuner;
mod ktt;
mod prior;
mod python;
mod t4;
pub mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use self::contents::{Contents, Row, Subject, milliseconds, timed};
pub use self::prior::Prior;
pub use self::python::spell as spell_as_python;
use crate::problem::{Compression, Input, Problem, ProblemSize};
use crate::space::{Config, Parameter, Point, Space};
use crate::text::{self, MIB};
use crate::trial::Outcome;
use crate::{Digest, FileError, Invalid, Value, invalid, wisdom};

const MAX_RECORDING_BYTES: u64 = 2048 * MIB;
/// Kernel Tuner writes a time of this or more for a configuration that has failed.
const FAILED_TIME: f64 = 1e20;

/// How well a recording suits a problem that has its parameters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Nothing says that it is of another problem.
    Possible,
    /// It names the problem's key.
    Named,
}

#[derive(Clone)]
pub struct Recording {
    pub path: PathBuf,
    /// The device that the file names.
    pub device: Option<String>,
    pub digest: Digest,
    key: Option<String>,
    size: Option<ProblemSize>,
    /// The size may be a number in the file's name that means something else, as in `RTX_3090.csv`.
    size_is_a_guess: bool,
    parameters: Vec<Parameter>,
    outcomes: BTreeMap<Point, Outcome>,
}

impl Recording {
    /// Reads CSV, a Kernel Tuner cache file, T4 results or KTT's, gzipped or not. It gives a recording for each key,
    /// size and device in the file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, FileError> {
        let read = || {
            let unpacked = Compression::of_file(path).unpack(File::open(path)?);
            Self::parse_all(path, &text::read(unpacked, MAX_RECORDING_BYTES)?)
        };
        read().map_err(|cause: Invalid| FileError::new(path, cause))
    }

    /// Like [`Recording::read_all`], for a file that must hold only one.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let only = <[Self; 1]>::try_from(Self::read_all(path)?);
        only.map(|[recording]| recording)
            .map_err(|_| FileError::new(path, "it must be of one problem on one device"))
    }

    fn parse_all(path: &Path, text: &str) -> Result<Vec<Self>, Invalid> {
        let contents = match text.trim_start().starts_with('{') {
            false
                if path.to_string_lossy().trim_end_matches(".gz").ends_with(".json")
                    && !text.contains("time_ms") =>
            {
                invalid!("it is not JSON results, which start with `{{`")
            }
            false => table::read(text)?,
            true if text.contains("\"tune_params_keys\"") => {
                kernel_tuner::read(&python::to_plain_json(text))?
            }
            true if text.contains("\"Results\"") => ktt::read(text)?,
            true if text.contains("\"results\"") => t4::read(&python::to_plain_json(text))?,
            true => invalid!(
                "this JSON is not a Kernel Tuner cache file, and has no `results` of T4 or `Results` of KTT"
            ),
        };
        let Contents { names, groups, may_repeat, .. } = contents;
        if groups.is_empty() {
            invalid!("it holds no measurement");
        }
        let digest = Digest::of_bytes(text.as_bytes());
        let is_shared = groups.len() > 1;
        let recording = |(subject, rows): (Subject, Vec<Row>)| {
            let digest = if is_shared {
                Digest::of(&(digest, &subject.key, subject.size, &subject.device))
            } else {
                digest
            };
            Self::of_rows(path, digest, subject, &names, rows, may_repeat)
        };
        groups.into_iter().map(recording).collect()
    }

    fn of_rows(
        path: &Path,
        digest: Digest,
        subject: Subject,
        names: &[String],
        rows: Vec<Row>,
        may_repeat: bool,
    ) -> Result<Self, Invalid> {
        let first = rows.first().map_or(&[][..], |(values, _)| values);
        let column = |(name, value): (&String, &Value)| Parameter::new(name, Vec::new(), value.clone());
        let mut parameters: Vec<_> = names.iter().zip(first).map(column).collect();
        let mut positions = vec![HashMap::new(); parameters.len()];
        let mut outcomes = BTreeMap::new();
        for (values, outcome) in rows {
            let point = values.into_iter().zip(&mut parameters).zip(&mut positions).map(
                |((value, parameter), known)| {
                    *known.entry(value.to_string()).or_insert_with(|| {
                        parameter.values.push(value);
                        parameter.priors.push(1.0);
                        parameter.values.len() as u32 - 1
                    })
                },
            );
            let point = Point(point.collect());
            if outcomes
                .insert(point.clone(), outcome.clone())
                .is_some_and(|earlier| earlier != outcome && !may_repeat)
            {
                let values = parameters.iter().zip(&point.0).map(|(p, &at)| p.values[at as usize].clone());
                let config = Config(values.collect()).describe(names);
                invalid!(
                    "it has two results for {config}; several studies need the columns key, problem_size or device"
                );
            }
        }
        let (named_key, named_size) = name_as_capture(path).unzip();
        Ok(Self {
            path: path.to_owned(),
            device: subject.device.filter(|name| !name.trim().is_empty()),
            digest,
            key: subject.key.filter(|key| !key.trim().is_empty()).or(named_key),
            size: subject.size.or(named_size),
            size_is_a_guess: subject.size.is_none() && named_size.is_some_and(|size| size.0[1..] == [1, 1]),
            parameters,
            outcomes,
        })
    }

    /// The recording as a problem without code. Its first row is the default.
    pub fn to_input(&self) -> Result<Input, FileError> {
        let listed = Some(self.outcomes.keys().cloned().collect());
        let problem = Problem {
            key: self.key.clone().unwrap_or_else(|| stem(&self.path)),
            size: self.size.unwrap_or(ProblemSize([1; 3])),
            space: Space { parameters: self.parameters.clone(), listed, ..Space::default() },
            ..Problem::default()
        };
        problem.validate().map_err(|cause| FileError::new(&self.path, cause))?;
        Ok(Input { path: self.path.clone(), problem, data: BTreeMap::new() })
    }

    /// Whether the file says that it is of another size. That is quicker to tell than [`Recording::fit`].
    pub fn is_of_another_size(&self, size: ProblemSize) -> bool {
        !self.size_is_a_guess && self.size.is_some_and(|own| own != size)
    }

    /// Adds this recording's configurations to the space of another that it fits.
    pub fn widen(&self, space: &mut Space) {
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.name.clone()).collect();
        for own in self.outcomes.keys() {
            let place = |parameter: &mut Parameter| {
                let column = slot(&names, &parameter.name)?;
                Some(parameter.admit(&self.parameters[column].values[own.0[column] as usize]) as u32)
            };
            let point: Option<_> = space.parameters.iter_mut().map(place).collect();
            space.listed.get_or_insert_default().extend(point.map(Point));
        }
    }

    /// Whether this can be a recording of the problem, and if not, why.
    pub fn fit(&self, problem: &Problem) -> Result<Fit, Invalid> {
        let names = problem.space.names();
        if names.len() != self.parameters.len()
            || self.parameters.iter().any(|p| slot(&names, &p.name).is_none())
        {
            let own: Vec<_> = self.parameters.iter().map(|p| p.name.as_str()).collect();
            invalid!("it has the parameters [{}], not [{}]", own.join(", "), names.join(", "));
        }
        let named = wisdom::sanitize(&self.key.clone().unwrap_or_else(|| stem(&self.path)));
        let same_key = named.eq_ignore_ascii_case(&wisdom::sanitize(&problem.key));
        if let Some(size) =
            self.size.filter(|size| *size != problem.size && (same_key || !self.size_is_a_guess))
        {
            invalid!("it is of the problem size {size}, not {}", problem.size);
        }
        Ok(if same_key { Fit::Named } else { Fit::Possible })
    }

    /// What was recorded for a configuration whose parameters have these names.
    pub fn outcome(&self, names: &[String], config: &Config) -> Option<&Outcome> {
        let position = |parameter: &Parameter| {
            let value = config.0.get(slot(names, &parameter.name)?)?;
            Some(parameter.position(value).or_else(|| parameter.position_of_text(&value.to_string()))? as u32)
        };
        self.outcomes.get(&Point(self.parameters.iter().map(position).collect::<Option<_>>()?))
    }
}

fn slot(names: &[String], name: &str) -> Option<usize> {
    let exact = names.iter().position(|own| own == name);
    exact.or_else(|| names.iter().position(|own| own.eq_ignore_ascii_case(name)))
}

fn stem(path: &Path) -> String {
    let unpacked = if Compression::of_file(path) == Compression::Gzip {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    unpacked.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The key and size in a name like a capture's: `sgemm_512x512.csv`.
fn name_as_capture(path: &Path) -> Option<(String, ProblemSize)> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(.+)_([0-9x]+)$").expect("a valid pattern"));
    let stem = stem(path);
    let found = NAME.captures(&stem)?;
    Some((found[1].to_owned(), found[2].parse().ok()?))
}
