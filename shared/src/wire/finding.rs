//! What a check of a machine has found.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Ok,
    /// Some problems cannot be tuned, or times may be disturbed.
    Warning,
    /// Nothing can be tuned until it is mended.
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub severity: Severity,
    /// What was checked, such as a device's name or `state folder`.
    pub subject: String,
    pub message: String,
    /// What to do about it. It is empty only if all is well.
    pub remedy: String,
}

impl Finding {
    pub fn ok(subject: impl ToString, message: impl ToString) -> Self {
        Self { severity: Severity::Ok, ..Self::warning(subject, message, "") }
    }

    pub fn warning(subject: impl ToString, message: impl ToString, remedy: impl ToString) -> Self {
        Self {
            severity: Severity::Warning,
            subject: subject.to_string(),
            message: message.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub fn error(subject: impl ToString, message: impl ToString, remedy: impl ToString) -> Self {
        Self { severity: Severity::Error, ..Self::warning(subject, message, remedy) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.message)?;
        if self.remedy.is_empty() { Ok(()) } else { write!(f, "; {}", self.remedy) }
    }
}

/// What a worker found at its start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkerFinding {
    pub host: String,
    #[serde(flatten)]
    pub finding: Finding,
}
