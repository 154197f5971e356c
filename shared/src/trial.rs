//! What happened to a configuration, and how it was measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::counters::Counters;
use crate::space::Config;
use crate::{Estimate, is_default};

/// How much of a reason is kept.
pub const MAX_REASON_BYTES: usize = 16 << 10;
/// The most timed launches of one trial.
pub const MAX_SAMPLES: u32 = 10_000;
/// The most outputs that one trial names as unchecked.
pub const MAX_UNCHECKED: usize = 8;

/// A time in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
pub struct Millis(pub f64);

impl Millis {
    /// The middle sample, or the lower of the two. Infinite without samples.
    pub fn median(samples: &[Self]) -> Self {
        Self(Self::estimate(samples).median)
    }

    pub fn estimate(samples: &[Self]) -> Estimate {
        Estimate::of(samples.iter().map(|sample| sample.0))
    }

    /// Negative times are zero, and huge ones a year.
    pub fn to_duration(self) -> Duration {
        Duration::try_from_secs_f64((self.0 / 1e3).min(365.0 * 86_400.0)).unwrap_or_default()
    }
}

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64() * 1e3)
    }
}

impl std::fmt::Display for Millis {
    /// Four significant digits.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimals = (3.0 - self.0.log10().floor()).clamp(0.0, 6.0) as usize;
        write!(f, "{:.decimals$} ms", self.0)
    }
}

/// The settings under which times can be compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Protocol {
    /// Timed launches per configuration. By default, as many as it takes to tell.
    pub iterations: Option<u32>,
    /// The limit for one launch.
    pub timeout_ms: Millis,
    /// Each launch starts with a cold L2 cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flush_l2: bool,
    /// Energy is measured too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub energy: bool,
}

/// Why a configuration is being measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// A few samples of each configuration.
    Screening,
    /// Many interleaved samples of a few, built as the application will build them.
    Finals,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FailureKind {
    CompileError,
    LaunchError,
    Crashed,
    Timeout,
    WrongOutput,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{kind}: {}", self.headline())]
pub struct Failure {
    pub kind: FailureKind,
    /// A line that names the cause, and for compile errors the log after it.
    pub reason: String,
    /// It says as much about its run as about its configuration, as a cut-off relative to that run's best
    /// does. It is no evidence against the configuration, and no later run takes it over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisional: bool,
}

/// A reason as a trial can hold it: cut to its limit, and without the NUL characters that PostgreSQL refuses.
pub(crate) fn storable_reason(reason: impl ToString) -> String {
    let mut reason = reason.to_string().replace('\0', "");
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    reason
}

impl Failure {
    pub fn new(kind: FailureKind, reason: impl ToString) -> Self {
        Self { kind, reason: storable_reason(reason), provisional: false }
    }

    /// The same failure, for this run only.
    pub fn into_provisional(self) -> Self {
        Self { provisional: true, ..self }
    }

    /// Whether the configuration was seen to crash or to compute wrongly, which bars it from winning for good.
    pub fn is_misbehaviour(&self) -> bool {
        !self.provisional && matches!(self.kind, FailureKind::Crashed | FailureKind::WrongOutput)
    }

    pub fn headline(&self) -> &str {
        self.reason.lines().next().unwrap_or_default()
    }
}

/// What a kernel takes of a multiprocessor. For a pipeline, the worst of its kernels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    /// For each thread.
    pub registers: u32,
    /// What each thread stores to memory for lack of registers, if the compiler said.
    pub spill_bytes: Option<u32>,
    /// For each block, static and dynamic.
    pub shared_bytes: u32,
    /// The share of a multiprocessor's threads that can be resident.
    pub occupancy: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timing {
    pub samples_ms: Vec<Millis>,
    /// Every output matched a reference that an idle kernel would not have matched.
    pub verified: bool,
    /// Which outputs were not checked in that way, each with the reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchecked: Vec<String>,
    /// The greatest error of its outputs against their references, if the problem asks for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_error: Option<f64>,
    /// It has also run under the sanitizers, which found nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sanitized: bool,
    /// Present if the samples are of launches on a warm cache: its time right after its arrays were restored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored_ms: Option<Millis>,
    /// Joules for one launch, from each reading of the card's counter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub energy_j: Vec<f64>,
    /// The state of the card right after its energy was read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sensors: Option<Sensors>,
    /// The time that the same card took for the study's yardstick, usually the default configuration. It shows how
    /// fast that card is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub yardstick_ms: Option<Millis>,
    /// What disturbed the card, even when it was measured again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disturbed: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Option<Resources>,
    /// When its binaries were first built.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compile_ms: Option<Millis>,
    /// They are read in a launch of their own, after the samples.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counters: Counters,
    /// Whether it has had the run that reads the counters of a profile, whatever came of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profiled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sensors {
    pub temperature_c: u32,
    pub core_mhz: u32,
    pub memory_mhz: u32,
}

impl Timing {
    /// The median distance of a sample from the median.
    pub fn spread(&self) -> Millis {
        Millis(Millis::estimate(&self.samples_ms).spread)
    }

    /// Joules for one launch.
    pub fn energy(&self) -> Option<f64> {
        Some(Estimate::of(self.energy_j.iter().copied()).median).filter(|joules| joules.is_finite())
    }

    pub fn median(&self) -> Millis {
        Millis::median(&self.samples_ms)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most trials succeed, so a box would only add an allocation")]
pub enum Outcome {
    Ok(Timing),
    Failed(Failure),
}

impl Outcome {
    pub fn timing(&self) -> Option<&Timing> {
        match self {
            Self::Ok(timing) => Some(timing),
            Self::Failed(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Ok(_) => None,
            Self::Failed(failure) => Some(failure),
        }
    }

    /// Its failure, if that is a crash or a wrong output.
    pub fn misbehaviour(&self) -> Option<&Failure> {
        self.failure().filter(|failure| failure.is_misbehaviour())
    }

    pub fn time(&self) -> Option<Millis> {
        self.timing().map(Timing::median)
    }

    /// `ok`, or the kind of failure.
    pub fn status(&self) -> String {
        self.failure().map_or("ok".into(), |failure| failure.kind.to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub config: Config,
    pub outcome: Outcome,
}
