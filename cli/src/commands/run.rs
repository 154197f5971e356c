//! `tunefleet run`.

use anyhow::anyhow;
use serde_json::json;
use tunefleet_shared::FileError;
use tunefleet_shared::trial::{Outcome, Trial};
use tunefleet_worker::{CompilePool, Gpus, Inspection, Task};

use crate::args::Run;
use crate::exit::{Exit, OrBadInput};
use crate::inputs;
use crate::view::{self, Output};

pub(super) async fn run(args: Run, output: Output) -> Result<(), Exit> {
    let paths = std::slice::from_ref(&args.input);
    let input =
        inputs::read(paths, &args.paths.search_paths(), &args.checking.checking()).or_bad_input()?.remove(0);
    let in_file = |cause| FileError::new(&args.input, cause);
    let config = input.problem.space.parse_config(&args.config.join(",")).map_err(in_file).or_bad_input()?;
    let gpu = Gpus::find().or_bad_input()?.open(&CompilePool::new().or_bad_input()?, true).remove(0);
    let (class, names, title) = (&gpu.device().class, input.problem.space.names(), input.problem.title());
    if let Some(reason) =
        input.problem.domain(&class.attributes).map_err(in_file).or_bad_input()?.why_invalid(&config)
    {
        return Err(Exit::BadInput(anyhow!(
            "{} is not valid on the {class}: {reason}",
            config.describe(&names)
        )));
    }

    let Inspection { launches, outcome } =
        gpu.inspect(&Task::from(input), &config, args.measuring.protocol()).await?;
    let mut lines = vec![format!("{title} on {class}"), format!("config:  {}", config.describe(&names))];
    for (binary, geometry) in &launches {
        lines.push(format!(
            "kernel:  {}\noptions: {}\nlaunch:  {geometry}",
            binary.symbol,
            binary.options.join(" ")
        ));
        lines.extend(Some(binary.log.clone()).filter(|log| !log.is_empty()));
    }
    lines.push(match &outcome {
        Outcome::Failed(failure) => format!("status:  {}\n{}", failure.kind, failure.reason),
        Outcome::Ok(timing) => format!(
            "status:  ok, {}\ntime:    {}, the median of {}",
            if timing.verified { "verified" } else { "unverified" },
            timing.median(),
            timing.samples_ms.len(),
        ),
    });
    let failed = outcome.failure().is_some();
    let mut document = view::trial_json(&names, &Trial { config, outcome });
    document["device"] = json!(class.name);
    document["launches"] = launches
        .iter()
        .map(|(binary, geometry)| json!({"symbol": binary.symbol, "options": binary.options, "log": binary.log, "geometry": geometry}))
        .collect();
    output.print(&document, || lines.join("\n"));
    if failed { Err(Exit::Reported) } else { Ok(()) }
}
