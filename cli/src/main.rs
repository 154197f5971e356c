//! The `tunefleet` program: arguments and presentation.

mod args;
mod commands;
mod exit;
mod view;

use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use crate::args::{Cli, Command, LogFormat};
use crate::exit::Exit;
use crate::view::Output;

fn main() -> ExitCode {
    let cli = match args::parse() {
        Ok(cli) => cli,
        Err(error) => return Exit::BadInput(error).report(Output { json: false }),
    };
    let output = Output { json: cli.json };
    let result = match &cli.command {
        Command::Child { role } => tunefleet_tuner::run_child(role).map_err(Exit::from),
        _ => run(cli, output),
    };
    let printed = match view::output_failure() {
        Some(error) => Err(Exit::Failed(anyhow::anyhow!("cannot write to standard output: {error}"))),
        None => Ok(()),
    };
    result.and(printed).map_or_else(|exit| exit.report(output), |()| ExitCode::SUCCESS)
}

fn run(cli: Cli, output: Output) -> Result<(), Exit> {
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
    let result = runtime.block_on(commands::run(cli.command, output));
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
