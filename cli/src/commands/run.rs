//! `tunefleet run`.

use std::path::Path;

use anyhow::{Context, anyhow};
use serde_json::json;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::metric::Setting;
use tunefleet_shared::problem::{Buffer, Input};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Outcome, Trial};
use tunefleet_shared::{FileError, npy, wisdom};
use tunefleet_worker::{CompilePool, Inspection, Listing, LocalDevice, Task};

use crate::args::Run;
use crate::exit::{Exit, OrBadInput};
use crate::machine;
use crate::view::{self, Output};

pub(super) async fn run(args: Run, output: Output) -> Result<(), Exit> {
    let mut inputs = args
        .paths
        .reading(args.checking.checking(), &[])
        .read(std::slice::from_ref(&args.input))
        .or_bad_input()?;
    let sizes: Vec<_> = inputs.iter().map(|input| input.problem.size.to_string()).collect();
    inputs.retain(|input| args.size.is_none_or(|size| size == input.problem.size));
    inputs.truncate(1);
    let in_file = |cause| FileError::new(&args.input, cause);
    let first = inputs
        .first()
        .with_context(|| format!("--size: the file's sizes are {}", sizes.join(", ")))
        .or_bad_input()?;
    let (config, pool) = (
        first.problem.space.parse_config(&args.config.join(",")).map_err(in_file).or_bad_input()?,
        CompilePool::open(),
    );
    let devices = machine::open_for(&inputs, &args.device, &pool, true).await;
    if args.show_source {
        let attributes =
            devices.map_or_else(|_| Attributes::typical(), |all| all[0].device().class.attributes.clone());
        let listings = pool.list(&inputs.remove(0).into(), &config, &attributes).await?;
        let text = |Listing { kernel, flags, source }: &Listing| {
            format!("// kernel: {kernel}\n// flags: {}\n{source}", flags.join(" "))
        };
        output.print(&listings, || listings.iter().map(text).collect::<Vec<_>>().join("\n"));
        return Ok(());
    }
    let device = devices.or_bad_input()?.remove(0);
    let _references = tunefleet_worker::compute_on_host(&mut inputs).await.or_bad_input()?;
    let (input, class) = (&inputs[0], &device.device().class);
    let (problem, names, title) = (&input.problem, input.problem.space.names(), input.problem.title());
    if let Some(reason) =
        problem.domain(&class.attributes).map_err(in_file).or_bad_input()?.why_invalid(&config)
    {
        return Err(Exit::BadInput(anyhow!(
            "{} is not valid on the {class}: {reason}",
            config.describe(&names)
        )));
    }
    let Inspection { launches, outcome } =
        device.inspect(&input.clone().into(), &config, args.measuring.protocol([input])).await?;
    if let Some(folder) = args
        .save
        .as_ref()
        .filter(|_| outcome.failure().is_none_or(|own| own.kind == FailureKind::WrongOutput))
    {
        save(&device, input, &config, folder)
            .await
            .with_context(|| format!("cannot save to {}", folder.display()))?;
    }

    let mut lines = vec![format!("{title} on {class}"), format!("config:  {}", config.describe(&names))];
    for (binary, geometry) in &launches {
        lines.push(format!("kernel:  {}\noptions: {}", binary.symbol, binary.options.join(" ")));
        lines.extend((!problem.language().is_host_code()).then(|| format!("launch:  {geometry}")));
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
    lines.extend(outcome.timing().into_iter().flat_map(view::details));
    let setting = Setting { parameters: &names, size: problem.size, device: &class.attributes };
    let metrics: Vec<_> = problem
        .metrics
        .iter()
        .map(|own| (own.name.as_str(), own.value(setting, &config, &outcome)))
        .collect();
    lines.extend(view::metrics_text(metrics.iter().copied()).map(|text| format!("metrics: {text}")));
    let failed = outcome.failure().is_some();
    let mut document = view::trial_json(&names, &Trial { config, outcome });
    view::add_metrics(&mut document, metrics);
    document["device"] = json!(class.name);
    document["launches"] = launches
        .iter()
        .map(|(binary, geometry)| json!({"symbol": binary.symbol, "options": binary.options, "log": binary.log, "geometry": geometry}))
        .collect();
    output.print(&document, || lines.join("\n"));
    if failed { Err(Exit::Reported) } else { Ok(()) }
}

async fn save(device: &LocalDevice, input: &Input, config: &Config, folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder)?;
    let (raw, buffers) = (tempfile::tempdir_in(folder)?, &input.problem.buffers);
    let written = (0..buffers.len()).filter(|&at| buffers[at].is_written());
    let files: Vec<_> = written.map(|at| (at, raw.path().join(at.to_string()))).collect();
    device.save(&Task::from(input.clone()), config, files.clone()).await?;
    for (at, file) in files {
        // A capture's arrays are called `argument 1 (float*)`.
        let Buffer { name, .. } = &buffers[at];
        let path = folder.join(wisdom::sanitize(name.split(" (").next().unwrap_or(name)) + ".npy");
        npy::write(&path, &buffers[at], &std::fs::read(file)?)?;
        view::say(format_args!("wrote {}", path.display()));
    }
    Ok(())
}
