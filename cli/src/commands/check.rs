//! `tunefleet check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::Serialize;
use tunefleet_shared::FileError;
use tunefleet_shared::device::{Attributes, BackendKind};
use tunefleet_shared::problem::{Checking, Input, ProblemSize};
use tunefleet_shared::space::Count;
use tunefleet_worker::{CompilePool, Machine, Setback, Task};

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
    let start = |(checked, input, attributes): (Checked, &Input, &Attributes)| {
        tokio::spawn(compile(checked, pool.clone(), input.clone(), attributes.clone()))
    };
    let mut all = Vec::new();
    for compiling in counted.into_iter().map(start).collect::<Vec<_>>() {
        all.push(compiling.await??);
    }
    let header = ["key", "size", "device", "configurations", "reference", "default"];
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
    })
}

async fn compile(
    checked: Checked,
    pool: Option<Arc<CompilePool>>,
    input: Input,
    device: Attributes,
) -> anyhow::Result<Checked> {
    let Some(pool) = pool else { return Ok(checked) };
    let default = input.problem.space.default_config();
    match pool.check(&Task::from(input), &default, &device).await {
        Ok(()) => Ok(Checked { compiles: Some(true), ..checked }),
        Err(Setback::Machine(error)) => Err(error),
        Err(Setback::Config(failure)) => {
            let file = checked.file.display();
            view::say(format_args!(
                "error: {file}: the default configuration does not compile: {}",
                failure.reason
            ));
            Ok(Checked { compiles: Some(false), ..checked })
        }
    }
}

fn row(checked: &Checked) -> [String; 6] {
    [
        checked.key.clone(),
        checked.problem_size.to_string(),
        checked.device.clone().unwrap_or_else(|| "typical GPU".into()),
        checked.count.to_string(),
        if checked.has_reference { "yes" } else { "none" }.into(),
        checked.compiles.map_or("not compiled", |ok| if ok { "compiles" } else { "DOES NOT COMPILE" }).into(),
    ]
}
