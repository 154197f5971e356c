//! What to tune, at one problem size. Every input format is read into [`Problem`].

mod accuracy;
mod argument;
mod binary;
mod blob;
mod buffer;
mod checking;
mod comparison;
mod contents;
mod element;
mod language;
mod launch;
mod limits;
mod passed;
mod precision;
mod reference;
mod signature;
mod size;
mod tensor_map;
mod texture;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::accuracy::{Accuracy, ErrorMeasure, ExactReference};
pub(crate) use self::argument::{ADDRESS_BYTES, MAX_ARGUMENTS};
pub use self::argument::{Argument, Field, Passing};
pub use self::binary::{Binary, LaunchNeeds, TileLayout, Variable};
pub use self::blob::{Blob, Compression};
pub(crate) use self::buffer::MAX_BUFFER_BYTES;
pub use self::buffer::{Buffer, Check, Method};
pub use self::checking::{ArgumentRule, Checking, Tolerance};
pub use self::contents::{Contents, Fill};
pub use self::element::Element;
pub use self::language::Language;
pub(crate) use self::launch::TUNER_MACRO;
pub use self::launch::{Build, Extensions, Geometry, Launch};
pub use self::limits::PLAIN_SHARED_BYTES;
pub use self::passed::{Passed, Resolver};
pub use self::precision::{Precision, TunedElement};
pub use self::reference::Reference;
pub use self::signature::{Mismatch, Signature, SignatureType};
pub use self::size::ProblemSize;
pub use self::tensor_map::{TensorMap, Tiling};
pub use self::texture::{AddressMode, Sampler, Texture};
use crate::counters::MAX_NAMED_COUNTERS;
use crate::device::{Attributes, BackendKind, Needs, Reach};
use crate::expr::{Expr, Scope};
use crate::metric::{MEASURED, Metric, Objective};
use crate::space::Space;
use crate::{Digest, Invalid, has_raw_bytes, invalid, is_default};

/// The newest version of the stored form of a problem. Each is written in the oldest version that can hold
/// it: 1 for captures and recordings, 2 for problem files, 3 if an expression looks into text, and 4 for all that
/// [`Problem::needs_format_4`] lists.
const FORMAT: u32 = 4;
/// The largest stored problem: its space and all its sources.
pub const MAX_PROBLEM_BYTES: u64 = 96 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The tuning key, which names the wisdom file.
    pub key: String,
    pub size: ProblemSize,
    pub space: Space,
    /// Sources and local headers, by the name that launches and `#include` lines use.
    pub sources: BTreeMap<String, String>,
    pub buffers: Vec<Buffer>,
    /// Run in order and timed as one. A problem made from a recording has none.
    pub launches: Vec<Launch>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: Option<Reference>,
    /// A host function that returns 0 if the buffers are right.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checker: Option<Launch>,
    /// A Unix socket at which the program that asks for the tuning judges the outputs that have no reference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checker_socket: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<Metric>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub objective: Option<Objective>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub accuracy: Option<Accuracy>,
}

/// A problem as read from a user's file, with the data files that go with it.
#[derive(Debug, Clone)]
pub struct Input {
    pub path: PathBuf,
    pub problem: Problem,
    pub data: BTreeMap<Digest, PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Stored<P> {
    format: u32,
    problem: P,
}

impl Problem {
    pub fn encode(&self) -> Vec<u8> {
        let format = match self.needs().reach {
            _ if self.needs_format_4() => 4,
            Reach::Captures => 1,
            _ if self.looks_into_text() => 3,
            Reach::Kernels | Reach::HostCode => 2,
        };
        serde_json::to_vec(&Stored { format, problem: self }).expect("a problem has text keys")
    }

    /// Whether it has anything that a reader of format 3 would fail on or, worse, pass over.
    fn needs_format_4(&self) -> bool {
        let is_new_launch = |launch: &Launch| {
            launch.extensions != Extensions::default()
                || launch.uses_nvcc()
                || launch.hip_flags.is_some()
                || launch.language == Language::Triton
                || matches!(launch.language.backend(), BackendKind::Hip | BackendKind::Vulkan)
                || !launch.arguments.iter().chain(launch.symbols.values()).all(Argument::is_plain)
        };
        let is_new_buffer = |buffer: &Buffer| {
            buffer.tuned.is_some()
                || buffer.may_be_input
                || matches!(buffer.element, Element::E4m3 | Element::E5m2)
        };
        self.accuracy.is_some()
            || self.checker_socket.is_some()
            || !self.counters().is_empty()
            || self.size.narrow().is_none()
            || self.sources.values().any(|text| has_raw_bytes(text))
            || self.all_launches().any(is_new_launch)
            || self.buffers.iter().any(is_new_buffer)
    }

    fn looks_into_text(&self) -> bool {
        let of_launches = self.all_launches().flat_map(Launch::expressions);
        let mut found = false;
        for expr in self.space.restrictions.iter().chain(of_launches) {
            expr.walk(&mut |node| {
                found |= matches!(node, Expr::Call(function, _) if function.looks_into_text())
            });
        }
        found
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        let unreadable = |error| Invalid(format!("not a tunefleet problem: {error}"));
        let probe: Stored<serde::de::IgnoredAny> = serde_json::from_slice(bytes).map_err(unreadable)?;
        if !(1..=FORMAT).contains(&probe.format) {
            invalid!("the problem has format {}; upgrade tunefleet to read it", probe.format);
        }
        let Stored::<Self> { problem, .. } = serde_json::from_slice(bytes).map_err(unreadable)?;
        problem.validate()?;
        Ok(problem)
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        // A file name has 255 bytes, and this one ends in `.wisdom`.
        if self.key.len() > 248 || self.key.contains('\0') {
            invalid!("the key must be text of at most 248 bytes, since it names a file");
        }
        self.space.validate()?;
        if self.counters().len() > MAX_NAMED_COUNTERS {
            invalid!("it names more than {MAX_NAMED_COUNTERS} counters");
        }
        let device = Attributes::typical();
        for (restriction, number) in self.space.restrictions.iter().zip(1..) {
            restriction
                .bind(self.scope(&device))
                .map_err(|e| e.within(format_args!("restriction {number}")))?;
        }
        self.buffers.iter().try_for_each(|buffer| buffer.validate().map_err(|e| e.within(&buffer.name)))?;
        if let Some(buffer) = self.buffers.iter().find(|buffer| !buffer.initial.reads(self).is_empty()) {
            invalid!("{}: initial contents cannot be computed from arrays", buffer.name);
        }
        if self.launches.iter().any(|launch| launch.language != self.language()) {
            invalid!("the kernels of a pipeline must be in one language");
        }
        let in_cuda = || self.all_launches().filter(|launch| launch.language.backend() == BackendKind::Cuda);
        if in_cuda().any(|launch| launch.hip_flags.is_some())
            && in_cuda().any(|launch| launch.hip_flags.is_none())
        {
            invalid!("if one kernel is both CUDA and HIP, the others and a CUDA reference must be so too");
        }
        self.all_launches().try_for_each(|launch| launch.validate(self, self.scope(&device)))
    }

    /// Gives the length of its stored form.
    pub(crate) fn check_size(&self) -> Result<u64, Invalid> {
        let bytes = self.encode().len() as u64;
        if bytes > MAX_PROBLEM_BYTES {
            invalid!("with its sources it is larger than the limit of {} MiB", MAX_PROBLEM_BYTES >> 20);
        }
        Ok(bytes)
    }

    /// The launches of the kernels, the reference and the checker.
    pub fn all_launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches
            .iter()
            .chain(self.reference.iter().flat_map(|reference| &reference.launches))
            .chain(&self.checker)
    }

    pub(crate) fn all_launches_mut(&mut self) -> impl Iterator<Item = &mut Launch> {
        let of_reference = self.reference.iter_mut().flat_map(|reference| &mut reference.launches);
        self.launches.iter_mut().chain(of_reference).chain(&mut self.checker)
    }

    /// Whether its objective or a metric reads the energy.
    pub fn needs_energy(&self) -> bool {
        self.metrics.iter().chain(self.objective.iter().map(|own| &own.metric)).any(Metric::needs_energy)
    }

    /// The hardware counters that its metrics read.
    pub fn counters(&self) -> Vec<String> {
        Metric::counters(&self.metrics)
    }

    /// Adds a metric that is a hardware counter, given as `COUNTER` or `NAME=COUNTER`.
    pub fn add_counter(&mut self, text: &str) -> Result<(), Invalid> {
        let (name, counter) = text.split_once('=').unwrap_or((text, text));
        let metric = Metric::of_counter(name.trim(), counter.trim())?;
        if self.metrics.contains(&metric) {
            return Ok(());
        }
        let name = metric.name.as_str();
        if name.is_empty() {
            invalid!("`{text}` has no name before its equals sign");
        }
        let is_metric = self.metrics.iter().any(|other| other.name == name) || MEASURED.contains(&name);
        if is_metric || self.space.parameters.iter().any(|parameter| parameter.name == name) {
            invalid!("the name `{name}` is taken already");
        }
        self.metrics.push(metric);
        self.validate()
    }

    pub fn language(&self) -> Language {
        self.launches.first().map(|launch| launch.language).unwrap_or_default()
    }

    /// What a device must offer to run it.
    pub fn needs(&self) -> Needs {
        let has_plain_space = self.metrics.is_empty()
            && self.objective.is_none()
            && self.reference.is_none()
            && self.space.is_plain();
        let reach = |launch: &Launch| match launch.language {
            _ if self.checker_socket.is_some() => Reach::HostCode,
            // The flags of nvcc can name any program for it to run.
            language if language.runs_programs() || !launch.generator.is_empty() || launch.uses_nvcc() => {
                Reach::HostCode
            }
            Language::Captured if has_plain_space => Reach::Captures,
            _ => Reach::Kernels,
        };
        let is_also_hip = self.launches.first().is_some_and(|launch| launch.hip_flags.is_some());
        Needs {
            backend: self.language().backend(),
            other_backend: is_also_hip.then_some(BackendKind::Hip),
            reach: self.all_launches().map(reach).max().unwrap_or(reach(&Launch::default())),
        }
    }

    pub fn scope<'a>(&'a self, device: &'a Attributes) -> Scope<'a> {
        Scope { parameters: &self.space.parameters, size: self.size, device }
    }

    /// Covers everything that turns a configuration into running code, and not the space.
    pub fn code_digest(&self) -> Digest {
        let code = Digest::of(&(&self.key, self.space.names(), &self.sources, &self.launches));
        match self.has_tuned_precision() {
            true => Digest::of(&(code, Vec::from_iter(self.buffers.iter().map(|buffer| &buffer.tuned)))),
            false => code,
        }
    }

    /// Covers the inputs alone, which with the code decide whether a configuration crashes.
    pub fn input_digest(&self) -> Digest {
        Digest::of(&(self.size, Vec::from_iter(self.buffers.iter().map(|buffer| &buffer.initial))))
    }

    /// Covers the inputs, the expected outputs and how they are compared.
    pub fn data_digest(&self) -> Digest {
        let data = match (&self.reference, &self.checker) {
            (None, None) => Digest::of(&(self.size, &self.buffers)),
            code => Digest::of(&(self.size, &self.buffers, code)),
        };
        let data = self.checker_socket.as_ref().map_or(data, |socket| Digest::of(&(data, socket)));
        self.accuracy.map_or(data, |accuracy| Digest::of(&(data, accuracy)))
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.buffers
            .iter()
            .flat_map(|buffer| [&buffer.initial].into_iter().chain(buffer.reference()))
            .filter_map(Contents::blob)
    }

    /// Whether any output is compared with a reference, or judged by a checker.
    pub fn has_reference(&self) -> bool {
        self.has_checker() || self.buffers.iter().any(|buffer| buffer.reference().is_some())
    }

    pub fn has_checker(&self) -> bool {
        self.checker.is_some() || self.checker_socket.is_some()
    }

    /// The key and the size, for messages.
    pub fn title(&self) -> String {
        format!("{} {}", self.key, self.size)
    }
}
