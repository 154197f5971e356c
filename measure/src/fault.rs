//! Whether a configuration or the machine is at fault.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tunefleet_shared::trial::{Failure, FailureKind};

/// Why a configuration could not be built, loaded or launched.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// The configuration is at fault. The failure is its result, and is stored as a trial.
    #[error(transparent)]
    Config(#[from] Failure),
    /// The machine is at fault. The work is retried or reported, and no trial is stored.
    #[error(transparent)]
    Machine(
        #[from]
        #[serde(serialize_with = "error_to_text", deserialize_with = "error_from_text")]
        anyhow::Error,
    ),
}

impl Fault {
    pub fn config(kind: FailureKind, reason: impl ToString) -> Self {
        Self::Config(Failure::new(kind, reason))
    }

    pub fn machine(reason: impl ToString) -> Self {
        Self::Machine(anyhow::Error::msg(reason.to_string()))
    }

    pub fn crashed(reason: impl ToString) -> Self {
        Self::config(FailureKind::Crashed, reason)
    }

    /// A launch has run for longer than `limit`.
    pub fn timeout(limit: Duration) -> Self {
        let seconds = limit.as_secs_f64();
        let reason =
            format!("a launch ran past the limit of {seconds:.1} s (--timeout, or 100 times the best)");
        Self::config(FailureKind::Timeout, reason)
    }

    /// Something else has ended the process in which a kernel ran, such as a user or a shortage of memory.
    /// That is no crash. It is the configuration's result only if it keeps happening, and only in this run.
    pub fn killed(reason: impl ToString) -> Self {
        Self::Config(Failure::new(FailureKind::LaunchError, reason).into_provisional())
    }

    pub fn is_kill(&self) -> bool {
        matches!(self, Self::Config(Failure { kind: FailureKind::LaunchError, provisional: true, .. }))
    }

    /// The configuration's failure, or an error if the machine is at fault.
    pub fn into_failure(self) -> anyhow::Result<Failure> {
        match self {
            Self::Config(failure) => Ok(failure),
            Self::Machine(error) => Err(error),
        }
    }
}

/// An error of the operating system is never a configuration's doing.
impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Machine(error.into())
    }
}

/// An error travels between processes as its message followed by those of its causes.
fn error_to_text<S: Serializer>(error: &anyhow::Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{error:#}"))
}

fn error_from_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<anyhow::Error, D::Error> {
    String::deserialize(deserializer).map(anyhow::Error::msg)
}
