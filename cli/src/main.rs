//! The `tunefleet` executable.

use std::process::ExitCode;

use tunefleet_tuner::ChildProgram;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    tunefleet_cli::main(&words, ChildProgram::this_executable()).into()
}
