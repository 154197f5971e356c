//! What happened to a configuration, and how it was measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::space::Config;

/// How much of a reason is kept.
pub const MAX_REASON_BYTES: usize = 16 << 10;
/// The most timed launches of one trial.
pub const MAX_SAMPLES: u32 = 10_000;

/// A time in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
pub struct Millis(pub f64);

impl Millis {
    /// The middle sample, or the lower of the two. Infinite without samples.
    pub fn median(samples: &[Self]) -> Self {
        let mut sorted: Vec<f64> = samples.iter().map(|sample| sample.0).collect();
        sorted.sort_by(f64::total_cmp);
        match sorted.len() {
            0 => Self(f64::INFINITY),
            count => Self(sorted[(count - 1) / 2]),
        }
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
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Protocol {
    /// Timed launches per configuration. By default, slow kernels get fewer.
    pub iterations: Option<u32>,
    /// The limit for one launch.
    pub timeout_ms: Millis,
}

/// Why a configuration is being measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// A few samples of each configuration, built straight to machine code.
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
}

impl Failure {
    pub fn new(kind: FailureKind, reason: impl ToString) -> Self {
        let mut reason = reason.to_string().replace('\0', "");
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        Self { kind, reason }
    }

    pub fn headline(&self) -> &str {
        self.reason.lines().next().unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timing {
    pub samples_ms: Vec<Millis>,
    /// The output matched a reference that an idle kernel would not have matched.
    pub verified: bool,
}

impl Timing {
    /// The median distance of a sample from the median.
    pub fn spread(&self) -> Millis {
        let median = self.median();
        Millis::median(
            &self.samples_ms.iter().map(|sample| Millis((sample.0 - median.0).abs())).collect::<Vec<_>>(),
        )
    }

    pub fn median(&self) -> Millis {
        Millis::median(&self.samples_ms)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
