//! One module for each command.

mod check;
mod choose;
mod devices;
mod doctor;
mod explain;
mod init;
mod jobs;
mod log;
mod manuals;
mod pools;
mod pull;
mod releases;
mod results;
mod run;
mod schedule;
mod serve;
mod slurm;
mod token;
mod tune;
mod verify;
mod wisdom;
mod work;

use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tunefleet_tuner::{CancellationToken, ChildProgram, Tuner};

use crate::args::Command;
use crate::exit::Exit;
use crate::view::Output;
use crate::view::progress::Console;

/// `timeout` and job schedulers send one signal twice: to the process, and to its group. Signals this
/// close together count as one.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_secs(1);

pub(crate) async fn run(command: Command, child_program: ChildProgram, output: Output) -> Result<(), Exit> {
    let console = Console::default();
    let tuner = &Tuner::new(child_program, move |event| console.show(event));
    match command {
        Command::Init(args) => init::run(tuner, &args, output),
        Command::Verify(args) => verify::run(tuner, args, output).await,
        Command::Check(args) => check::run(tuner, args, output).await,
        Command::Doctor(args) => doctor::run(tuner, args, output).await,
        Command::Tune(args) => tune::run(tuner, *args, output).await,
        Command::Run(args) => run::run(tuner, args, output).await,
        Command::Serve(args) => serve::run(*args, output).await,
        Command::Slurm(args) => slurm::run(tuner, *args, output).await,
        Command::Pools(args) => pools::run(args, output).await,
        Command::Completions { shell } => manuals::completions(shell),
        Command::Man { output } => manuals::man(&output),
        Command::Work(args) => work::run(tuner, args).await,
        Command::Submit(args) => jobs::submit(tuner, *args, output).await,
        Command::Status(args) => jobs::status(tuner, args, output).await,
        Command::Cancel(args) => jobs::cancel(args, output).await,
        Command::Retry(args) => jobs::retry(tuner, args, output).await,
        Command::Log(args) => log::run(args, output).await,
        Command::Results(args) => results::results(args, output).await,
        Command::Report(args) => results::report(args, output).await,
        Command::Devices(args) => devices::run(tuner, args, output).await,
        Command::Pull(args) => pull::run(tuner, args, output).await,
        Command::Wisdom(args) => wisdom::run(tuner, args, output).await,
        Command::Schedule(args) => schedule::run(tuner, args, output).await,
        Command::Token(args) => token::run(args, output).await,
        Command::Child { .. } => unreachable!("a child runs without a runtime"),
    }
}

/// Cancelled by Ctrl-C or SIGTERM. A later signal ends the process at once.
fn stop_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        let mut first = None;
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if first.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL_WITHIN {
                std::process::exit(130);
            }
            trigger.cancel();
        }
    });
    Ok(stop)
}
