//! `tunefleet check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use indicatif::HumanDuration;
use serde::Serialize;
use tokio::task::JoinSet;
use tunefleet_shared::FileError;
use tunefleet_shared::device::{Attributes, BackendKind, Reach};
use tunefleet_shared::problem::{Checking, Input, ProblemSize};
use tunefleet_shared::space::Count;
use tunefleet_worker::{CompilePool, Estimate, LocalDevice, Machine, Setback, Task, Usage};

use crate::args::Check;
use crate::exit::{Exit, OrBadInput};
use crate::inputs::{self, Reading};
use crate::view::{self, Output};

const CANNOT_COMPILE: &str = "cannot compile (--no-compile only counts)";

#[derive(Serialize)]
struct Checked {
    file: PathBuf,
    key: String,
    problem_size: ProblemSize,
    /// `None` for the typical GPU.
    device: Option<String>,
    #[serde(flatten)]
    count: Count,
    has_reference: bool,
    /// `None` under `--no-compile`.
    compiles: Option<bool>,
    /// Of an exhaustive run on one device of this machine.
    estimate: Option<Estimate>,
}

pub(super) async fn run(args: Check, output: Output) -> Result<(), Exit> {
    let reading =
        Reading { space_is_enough: args.no_compile, ..args.paths.reading(Checking::default(), &args.pin) };
    let inputs = reading.read(&args.inputs).or_bad_input()?;
    let mut classes = BTreeMap::new();
    for backend in inputs.iter().map(|input| input.problem.needs().backend).collect::<BTreeSet<_>>() {
        classes.insert(
            backend,
            classes_of(backend, !args.no_compile).await.context(CANNOT_COMPILE).or_bad_input()?,
        );
    }
    let mut counted = Vec::new();
    for input in &inputs {
        for (device, attributes) in &classes[&input.problem.needs().backend] {
            counted.push((count(input, device.clone(), attributes).or_bad_input()?, input, attributes));
        }
    }
    let pool = (!args.no_compile).then(CompilePool::open);
    if let Some(pool) = pool.as_ref().filter(|_| classes.contains_key(&BackendKind::Cuda)) {
        pool.require_nvrtc().context(CANNOT_COMPILE).or_bad_input()?;
    }
    if classes.values().flatten().any(|(device, _)| device.is_none()) {
        view::say(format_args!("no GPU here: counting for {}", Attributes::TYPICAL));
    }
    let began = Instant::now();
    if let Some((pool, state)) = pool.as_ref().zip(args.cache_in.as_ref()) {
        args.cache
            .open(pool, state, args.share.then(|| args.connection.client()).transpose()?)
            .or_bad_input()?;
    }
    let start = |(checked, input, attributes): (Checked, &Input, &Attributes)| {
        tokio::spawn(compile(checked, pool.clone(), input.clone(), attributes.clone(), args.compile_all))
    };
    let places = Vec::from_iter(counted.iter().map(|(_, input, attributes)| (*input, *attributes)));
    let gpus =
        pool.as_ref().and_then(|pool| Some(Machine::find().ok()?.open(pool, false))).unwrap_or_default();
    let mut all = Vec::new();
    for compiling in counted.into_iter().map(start).collect::<Vec<_>>() {
        all.push(compiling.await??);
    }
    if let Some(Usage { compiled, cached, .. }) =
        pool.as_ref().filter(|_| args.compile_all || args.cache_in.is_some()).map(|pool| pool.usage())
    {
        view::say(format_args!(
            "{compiled} compiled and {cached} cached, in {:.2} s",
            began.elapsed().as_secs_f64()
        ));
    }
    for (checked, (input, attributes)) in
        all.iter_mut().zip(places).filter(|(checked, _)| checked.compiles == Some(true))
    {
        let Some(pool) = &pool else { break };
        let is_here = |device: &&LocalDevice| {
            device.device().class.attributes == *attributes
                && input.problem.needs().are_met(&device.device().class, Reach::Kernels)
        };
        checked.estimate =
            tunefleet_worker::estimate(pool, input, attributes, gpus.iter().find(is_here)).await;
    }
    let header = ["key", "size", "device", "configurations", "reference", "default", "exhaustive run"];
    output.print(&all, || view::table(header, all.iter().map(row)));
    if all.iter().any(|checked| checked.compiles == Some(false)) { Err(Exit::Reported) } else { Ok(()) }
}

/// Without a device, only CUDA can be compiled.
async fn classes_of(
    backend: BackendKind,
    compiles: bool,
) -> anyhow::Result<Vec<(Option<String>, Attributes)>> {
    let mut machine = Machine::default();
    match machine.add(backend).await {
        Err(error) if compiles && backend != BackendKind::Cuda => return Err(error),
        Err(_) => return Ok(vec![(None, Attributes::typical())]),
        Ok(()) => {}
    }
    let mut classes: Vec<_> =
        machine.describe(None).into_iter().map(|d| (Some(d.class.name), d.class.attributes)).collect();
    classes.sort_by(|a, b| a.0.cmp(&b.0));
    classes.dedup();
    Ok(classes)
}

fn count(input: &Input, device: Option<String>, attributes: &Attributes) -> Result<Checked, FileError> {
    let Input { path, problem, .. } = input;
    Ok(Checked {
        file: path.to_string_lossy().as_ref().into(),
        key: problem.key.clone(),
        problem_size: problem.size,
        device,
        count: inputs::count(input, attributes)?,
        has_reference: problem.has_reference(),
        compiles: None,
        estimate: None,
    })
}

async fn compile(
    checked: Checked,
    pool: Option<Arc<CompilePool>>,
    input: Input,
    device: Attributes,
    all: bool,
) -> anyhow::Result<Checked> {
    let Some(pool) = pool else { return Ok(checked) };
    let (default, names) = (input.problem.space.default_config(), input.problem.space.names());
    let domain = all.then(|| input.problem.domain(&device)).transpose()?;
    let others = domain
        .iter()
        .flat_map(|domain| (0..domain.positions()).filter_map(|at| Some(domain.config(&domain.at(at)?))));
    let (shared, mut configs) = (
        Arc::new((pool, Task::from(input), device)),
        [default.clone()].into_iter().chain(others.filter(|own| *own != default)),
    );
    let (mut running, mut compiles) = (JoinSet::new(), true);
    loop {
        for config in configs.by_ref().take(2 * shared.0.width() - running.len()) {
            let shared = shared.clone();
            running.spawn(async move { (shared.0.check(&shared.1, &config, &shared.2).await, config) });
        }
        match running.join_next().await.transpose()? {
            None => return Ok(Checked { compiles: Some(compiles), ..checked }),
            Some((Ok(()), _)) => {}
            Some((Err(Setback::Machine(error)), _)) => return Err(error),
            Some((Err(Setback::Config(failure)), config)) if config == default => {
                view::say(format_args!(
                    "error: {}: the default configuration does not compile: {}",
                    checked.file.display(),
                    failure.reason
                ));
                compiles = false;
            }
            Some((Err(Setback::Config(failure)), config)) => {
                view::warn(format_args!("{}: {}: {failure}", checked.file.display(), config.describe(&names)))
            }
        }
    }
}

fn row(checked: &Checked) -> [String; 7] {
    [
        checked.key.clone(),
        checked.problem_size.to_string(),
        checked.device.clone().unwrap_or_else(|| "typical GPU".into()),
        checked.count.to_string(),
        if checked.has_reference { "yes" } else { "none" }.into(),
        checked.compiles.map_or("not compiled", |ok| if ok { "compiles" } else { "DOES NOT COMPILE" }).into(),
        checked.estimate.map_or("-".into(), |Estimate { time_ms, has_launches }| {
            format!(
                "{} {}",
                if has_launches { "about" } else { "over" },
                HumanDuration(time_ms.to_duration().max(Duration::from_secs(1)))
            )
        }),
    ]
}
