//! `tunefleet run`.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::{Outcome, Resources, Timing};
use tunefleet_tuner::inputs::Source;
use tunefleet_tuner::run::{Listing, Ran, RunOptions};
use tunefleet_tuner::{Tuner, results};

use crate::args::Run;
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(tuner: &Tuner, args: Run, output: Output) -> Result<(), Exit> {
    let source = Source::File(args.input);
    let options = RunOptions {
        reading: args.paths.read_options(args.checking.checking(), &[]),
        config: args.config.join(","),
        size: args.size,
        devices: args.device,
        protocol: args.measuring.protocol(),
        save: args.save,
    };
    if args.show_source {
        let listings = tuner.list_source(&source, &options).await?;
        let text = |Listing { kernel, flags, source }: &Listing| {
            format!("// kernel: {kernel}\n// flags: {}\n{source}", flags.join(" "))
        };
        output.print(&listings, || listings.iter().map(text).collect::<Vec<_>>().join("\n"));
        return Ok(());
    }
    let ran = tuner.run(&source, &options).await?;
    output.print(&document(&ran), || lines(&ran).join("\n"));
    if ran.trial.outcome.failure().is_some() { Err(Exit::Reported) } else { Ok(()) }
}

fn document(ran: &Ran) -> Json {
    let mut document = results::json::trial(&ran.problem.space.names(), &ran.trial, ran.metrics());
    document["device"] = json!(ran.device.name);
    let launches = ran.launches.iter().map(|(binary, geometry)| {
        json!({"symbol": binary.symbol, "options": binary.options, "log": binary.log, "geometry": geometry})
    });
    document["launches"] = launches.collect();
    document
}

fn lines(ran: &Ran) -> Vec<String> {
    let Ran { problem, device, trial, launches } = ran;
    let config = trial.config.describe(&problem.space.names());
    let mut lines = vec![format!("{} on {device}", problem.title()), format!("config:  {config}")];
    for (binary, geometry) in launches {
        lines.push(format!("kernel:  {}\noptions: {}", binary.symbol, binary.options.join(" ")));
        lines.extend((!problem.language().is_host_code()).then(|| format!("launch:  {geometry}")));
        lines.extend(Some(binary.log.clone()).filter(|log| !log.is_empty()));
    }
    match &trial.outcome {
        Outcome::Failed(failure) => lines.push(format!("status:  {}\n{}", failure.kind, failure.reason)),
        Outcome::Ok(timing) => lines.extend(timing_lines(timing)),
    }
    lines.extend(view::metrics_text(ran.metrics().into_iter()).map(|text| format!("metrics: {text}")));
    lines
}

fn timing_lines(timing: &Timing) -> Vec<String> {
    let mut lines = vec![
        format!("status:  ok, {}", if timing.verified { "verified" } else { "unverified" }),
        format!("time:    {}, the median of {}", timing.median(), timing.samples_ms.len()),
    ];
    if let Some(Resources { registers, spill_bytes, shared_bytes, occupancy }) = timing.resources {
        let spilled = spill_bytes.unwrap_or(0);
        let percent = 100.0 * occupancy;
        lines.push(format!(
            "uses:    {registers} registers, {spilled} bytes spilled, {shared_bytes} bytes of shared memory, \
             {percent:.0}% occupancy"
        ));
    }
    lines.extend(timing.energy().map(|joules| format!("energy:  {joules:.4e} J")));
    lines.extend(
        timing.counters.why_missing.as_ref().map(|why| format!("warning: counters are missing: {why}")),
    );
    lines.extend(timing.disturbed.as_ref().map(|why| format!("warning: {why}")));
    lines
}
