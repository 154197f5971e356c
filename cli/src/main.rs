//! The `tunefleet` program: arguments and presentation.

mod args;
mod commands;
mod exit;
mod inputs;
mod local;
mod state;
mod view;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::args::{Cli, Command};
use crate::exit::Exit;
use crate::view::Output;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let output = Output { json: cli.json };
    let result = match cli.command {
        Command::Child { role } => tunefleet_worker::run_child(&role).map_err(Exit::from),
        command => run(command, output),
    };
    result.map_or_else(|exit| exit.report(output), |()| ExitCode::SUCCESS)
}

fn run(command: Command, output: Output) -> Result<(), Exit> {
    let filter = EnvFilter::try_from_env("TUNEFLEET_LOG").unwrap_or_else(|_| "error,tunefleet=warn".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(false).init();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(commands::run(command, output));
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
