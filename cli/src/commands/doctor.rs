//! `tunefleet doctor`.

use tunefleet_shared::wire::{Finding, Severity};
use tunefleet_tuner::Tuner;
use tunefleet_tuner::doctor::DoctorOptions;

use crate::args::Doctor;
use crate::exit::Exit;
use crate::view::Output;

pub(super) async fn run(tuner: &Tuner, args: Doctor, output: Output) -> Result<(), Exit> {
    let findings =
        tuner.doctor(&DoctorOptions { state: args.state, connection: args.connection.options() }).await;
    output.print(&findings, || Vec::from_iter(findings.iter().map(describe)).join("\n"));
    match findings.iter().any(|finding| finding.severity == Severity::Error) {
        true => Err(Exit::Reported),
        false => Ok(()),
    }
}

fn describe(Finding { severity, subject, message, remedy }: &Finding) -> String {
    let remedy = if remedy.is_empty() { String::new() } else { format!("\n{:9}remedy: {remedy}", "") };
    format!("{severity:9}{subject}: {message}{remedy}")
}
