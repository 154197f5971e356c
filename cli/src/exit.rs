//! The ways in which a command can end without success.

use tunefleet_tuner::Error;

use crate::view::{self, Output};

#[derive(Debug)]
pub(crate) enum Exit {
    /// Exit code 2: the command or one of its files is at fault.
    BadInput(anyhow::Error),
    /// Exit code 1.
    Failed(anyhow::Error),
    /// Exit code 1, and the output has said why.
    Reported,
    /// Exit code 130.
    Interrupted,
}

impl<E: Into<anyhow::Error>> From<E> for Exit {
    fn from(error: E) -> Self {
        match Error::from(error.into()) {
            Error::BadInput(error) => Self::BadInput(error),
            Error::Failed(error) => Self::Failed(error),
        }
    }
}

impl Exit {
    pub(crate) fn report(self, output: Output) -> u8 {
        if let Self::BadInput(error) | Self::Failed(error) = &self {
            view::say(format_args!("error: {error:#}"));
            output.print(&serde_json::json!({ "error": format!("{error:#}") }), String::new);
        }
        match self {
            Self::Failed(_) | Self::Reported => 1,
            Self::BadInput(_) => 2,
            Self::Interrupted => 130,
        }
    }
}
