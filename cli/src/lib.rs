//! The `tunefleet` program: arguments and presentation. It is a library so that the Python package can hold it too.

mod args;
mod commands;
mod exit;
mod view;

use std::ffi::OsString;

use tracing_subscriber::EnvFilter;
use tunefleet_tuner::ChildProgram;

use crate::args::{Cli, Command, LogFormat};
use crate::exit::Exit;
use crate::view::Output;

/// Runs a command line, whose first word is the program's name, and returns its exit code.
pub fn main(words: &[OsString], child_program: ChildProgram) -> u8 {
    let cli = match args::parse(words) {
        Ok(cli) => cli,
        Err(error) => return Exit::BadInput(error).report(Output { json: false }),
    };
    let output = Output { json: cli.json };
    let result = match &cli.command {
        Command::Child { role } => tunefleet_tuner::run_child(role).map_err(Exit::from),
        _ => run(cli, child_program, output),
    };
    let printed = match view::output_failure() {
        Some(error) => Err(Exit::Failed(anyhow::anyhow!("cannot write to standard output: {error}"))),
        None => Ok(()),
    };
    result.and(printed).map_or_else(|exit| exit.report(output), |()| 0)
}

fn run(cli: Cli, child_program: ChildProgram, output: Output) -> Result<(), Exit> {
    let is_service = matches!(cli.command, Command::Serve(_) | Command::Work(_));
    let default = if is_service { "error,tunefleet=info" } else { "error,tunefleet=warn" };
    let filter = EnvFilter::try_from_env("TUNEFLEET_LOG").unwrap_or_else(|_| default.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false);
    match cli.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(commands::run(cli.command, child_program, output));
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
