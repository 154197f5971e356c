//! The native module of the Python package: a thin layer over the library `tuner`.
//!
//! Requests and answers are JSON. Every call blocks and lets other Python threads run, so that the package can do the
//! work in one thread and stay in charge of progress, callbacks and Ctrl-C in another.

mod documents;
mod jobs;
mod requests;
mod session;
mod wisdom;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use tunefleet_tuner::{ChildProgram, Error};

pyo3::import_exception!(tunefleet._errors, InputError);
pyo3::import_exception!(tunefleet._errors, TuningError);

/// Gives the exception the command line's message.
fn exception(error: impl Into<anyhow::Error>) -> PyErr {
    match Error::from(error.into()) {
        Error::BadInput(error) => InputError::new_err(format!("{error:#}")),
        Error::Failed(error) => TuningError::new_err(format!("{error:#}")),
    }
}

/// `command` starts an interpreter that calls [`run_child`].
fn child_program(mut command: Vec<OsString>) -> ChildProgram {
    let arguments = command.split_off(command.len().min(1));
    ChildProgram::new(command.pop().unwrap_or_default(), arguments)
}

/// Runs the `tunefleet` command, and returns its exit code. `script` is the file that starts it.
#[pyfunction]
fn run_command(py: Python<'_>, words: Vec<OsString>, script: PathBuf, child_command: Vec<OsString>) -> u8 {
    tunefleet_coordinator::OWN_COMMAND.get_or_init(|| script);
    py.detach(|| tunefleet_cli::main(&words, child_program(child_command)))
}

/// Serves as a compiler or an executor until the parent goes. The package is not loaded here, so an error is text.
#[pyfunction]
fn run_child(py: Python<'_>, role: &str) -> Option<String> {
    py.detach(|| tunefleet_tuner::run_child(role).err().map(|error| format!("{error:#}")))
}

/// A problem file's text, given its settings as JSON.
#[pyfunction]
fn to_toml(settings: &str) -> PyResult<String> {
    toml::to_string(&requests::parse::<serde_json::Value>(settings)?).map_err(exception)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(run_child, module)?)?;
    module.add_function(wrap_pyfunction!(to_toml, module)?)?;
    module.add_class::<session::Session>()?;
    module.add_class::<jobs::Coordinator>()?;
    module.add_class::<jobs::LocalTuning>()?;
    module.add_class::<wisdom::Wisdom>()?;
    module.add_class::<wisdom::Kernel>()
}
