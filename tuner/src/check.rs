//! Reads problems, counts their spaces and compiles them, without tuning.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use serde::Serialize;
use tokio::task::JoinSet;
use tunefleet_client::Client;
use tunefleet_shared::device::{Attributes, BackendKind, Reach};
use tunefleet_shared::problem::{Input, Language, Mismatch, ProblemSize};
use tunefleet_shared::space::Count;
pub use tunefleet_worker::Estimate;
use tunefleet_worker::{DeviceList, Fault, LocalDevice, Task, Usage, compiles_without_device};

use crate::devices::backends_needed;
use crate::error::{OrBadInput, Result};
use crate::inputs::{self, ReadOptions, Source};
use crate::job::JobItem;
use crate::{Event, Tuner, state};

const CANNOT_COMPILE: &str = "cannot compile (--no-compile only counts)";
/// This many builds are under way for each core, so that no core waits for the next to be started.
const BUILDS_PER_CORE: usize = 2;

/// Which configurations are compiled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Compile {
    Nothing,
    #[default]
    Default,
    All,
}

/// A compile cache to use and fill.
#[derive(Clone)]
pub struct CompileCache {
    /// The state folder that holds it.
    pub state: PathBuf,
    pub bytes: u64,
    /// A coordinator whose cache is used and filled too.
    pub coordinator: Option<Client>,
}

#[derive(Clone, Default)]
pub struct CheckOptions {
    pub reading: ReadOptions,
    pub compile: Compile,
    pub cache: Option<CompileCache>,
}

/// What was found for one problem on one class of device.
#[derive(Serialize)]
pub struct Checked {
    pub file: String,
    pub key: String,
    pub problem_size: ProblemSize,
    /// None for the typical GPU, which stands in where there is no device.
    pub device: Option<String>,
    #[serde(flatten)]
    pub count: Count,
    /// How many configurations are left out because a restriction cannot be computed for them.
    pub uncomputable: u128,
    pub has_reference: bool,
    /// Whether the default configuration compiles, unless nothing was compiled.
    pub compiles: Option<bool>,
    /// How long an exhaustive run would take on one device of this machine.
    pub estimate: Option<Estimate>,
}

/// A class of device that problems are checked for.
#[derive(PartialEq)]
struct Class {
    name: Option<String>,
    attributes: Attributes,
}

impl Tuner {
    pub async fn check(&self, sources: &[Source], options: &CheckOptions) -> Result<Vec<Checked>> {
        let compiles = options.compile != Compile::Nothing;
        let reading = ReadOptions { space_is_enough: !compiles, ..options.reading.clone() };
        let inputs = reading.read(sources, &self.events).or_bad_input()?;
        let mut found = DeviceList::default();
        let mut classes = BTreeMap::new();
        for backend in backends_needed(&inputs) {
            let of_backend = self.classes_of(backend, compiles, &mut found).await;
            classes.insert(backend, of_backend.context(CANNOT_COMPILE).or_bad_input()?);
        }
        let mut cases = Vec::new();
        for input in &inputs {
            for class in &classes[&input.problem.needs().backend] {
                cases.push((self.count(input, class).or_bad_input()?, input, &class.attributes));
            }
        }
        for &backend in classes.keys().filter(|_| compiles) {
            self.machine.require_compiler(backend).context(CANNOT_COMPILE).or_bad_input()?;
        }
        if classes.values().flatten().any(|class| class.name.is_none()) {
            self.events.note(format_args!("no GPU here: counting for {}", Attributes::TYPICAL));
        }
        if compiles {
            self.compile_cases(&mut cases, options).await?;
            self.estimate_cases(&mut cases, found).await;
        }
        Ok(cases.into_iter().map(|(checked, ..)| checked).collect())
    }

    /// The classes of a back end's devices, which are added to `found`. Without a device it is the typical GPU.
    async fn classes_of(
        &self,
        backend: BackendKind,
        compiles: bool,
        found: &mut DeviceList,
    ) -> anyhow::Result<Vec<Class>> {
        let list = match self.machine.discover(backend).await {
            Ok(list) => list,
            Err(error) if compiles && !compiles_without_device(backend) => return Err(error),
            Err(_) => return Ok(vec![Class { name: None, attributes: Attributes::typical() }]),
        };
        let mut classes: Vec<_> = list
            .devices()
            .map(|device| Class {
                name: Some(device.class.name.clone()),
                attributes: device.class.attributes.clone(),
            })
            .collect();
        classes.sort_by(|a, b| a.name.cmp(&b.name));
        classes.dedup();
        found.append(list);
        Ok(classes)
    }

    fn count(&self, input: &Input, class: &Class) -> anyhow::Result<Checked> {
        let Input { path, problem, .. } = input;
        let (count, uncomputable) = inputs::count(input, &class.attributes, &self.events)?;
        Ok(Checked {
            file: path.to_string_lossy().into_owned(),
            key: problem.key.clone(),
            problem_size: problem.size,
            device: class.name.clone(),
            count,
            uncomputable,
            has_reference: problem.has_reference(),
            compiles: None,
            estimate: None,
        })
    }

    async fn compile_cases(
        &self,
        cases: &mut [(Checked, &Input, &Attributes)],
        options: &CheckOptions,
    ) -> Result<()> {
        let began = Instant::now();
        let pool = self.machine.pool();
        if let Some(CompileCache { state, bytes, coordinator }) = &options.cache {
            pool.cache_in(state::binaries(state), *bytes, coordinator.clone()).or_bad_input()?;
        }
        let start = |(_, input, attributes): &(Checked, &Input, &Attributes)| {
            tokio::spawn(self.clone().compile((*input).clone(), (*attributes).clone(), options.compile))
        };
        let running: Vec<_> = cases.iter().map(start).collect();
        for ((checked, ..), compiling) in cases.iter_mut().zip(running) {
            checked.compiles = Some(compiling.await.context("a compilation has panicked")??);
        }
        if options.compile == Compile::All || options.cache.is_some() {
            let Usage { compiled, cached, .. } = pool.usage();
            let seconds = began.elapsed().as_secs_f64();
            self.events.note(format_args!("{compiled} compiled and {cached} cached, in {seconds:.2} s"));
        }
        Ok(())
    }

    /// Reports each configuration that does not compile, and returns whether the default does.
    async fn compile(self, input: Input, attributes: Attributes, which: Compile) -> anyhow::Result<bool> {
        let file = input.path.display().to_string();
        let default = input.problem.space.default_config();
        let names = input.problem.space.names();
        let domain = (which == Compile::All).then(|| input.problem.domain(&attributes)).transpose()?;
        let all = domain
            .iter()
            .flat_map(|domain| (0..domain.positions()).filter_map(|at| Some(domain.config(&domain.at(at)?))));
        let mut configs = [default.clone()].into_iter().chain(all.filter(|config| *config != default));
        let pool = self.machine.pool();
        let context = Arc::new((pool.clone(), Task::from(input), attributes));
        let mut running = JoinSet::new();
        let mut default_compiles = true;
        let mut known_doubts = HashSet::new();
        loop {
            for config in configs.by_ref().take(BUILDS_PER_CORE * pool.width() - running.len()) {
                let context = context.clone();
                running.spawn(async move {
                    let (pool, task, attributes) = &*context;
                    (pool.check(task, &config, attributes).await, config)
                });
            }
            let Some((checked, config)) = running.join_next().await.transpose()? else {
                return Ok(default_compiles);
            };
            let reason = match checked {
                Ok(mismatches) => self.warn_of_doubts(&file, mismatches, &mut known_doubts),
                Err(Fault::Config(failure)) if config == default => Some(failure.reason),
                Err(fault) => Some(format!("{fault:#}")),
            };
            let Some(reason) = reason else { continue };
            if config == default {
                self.events.send(Event::Error(format!(
                    "{file}: the default configuration does not compile: {reason}"
                )));
                default_compiles = false;
            } else {
                self.events.warn(format_args!("{file}: {}: {reason}", config.describe(&names)));
            }
        }
    }

    /// Warns of each doubtful mismatch that is not known yet, and returns the certain ones as one text.
    fn warn_of_doubts(
        &self,
        file: &str,
        mismatches: Vec<Mismatch>,
        known: &mut HashSet<String>,
    ) -> Option<String> {
        let (certain, doubtful): (Vec<_>, Vec<_>) = mismatches.into_iter().partition(|one| one.is_certain);
        for warning in doubtful.iter().map(|one| format!("{file}: {}", one.text)) {
            if known.insert(warning.clone()) {
                self.events.warn(warning);
            }
        }
        let texts: Vec<_> = certain.into_iter().map(|one| one.text).collect();
        (!texts.is_empty()).then(|| texts.join("; "))
    }

    /// Fails if a default configuration compiles to a kernel that its arguments are certain not to fit. A capture
    /// always fits, and a default that does not compile is for its study to report.
    pub(crate) async fn check_defaults_fit(
        &self,
        items: &[JobItem],
        devices: &[LocalDevice],
    ) -> anyhow::Result<()> {
        let mut running = JoinSet::new();
        for JobItem { input, .. } in
            items.iter().filter(|item| item.input.problem.language() != Language::Captured)
        {
            let mut classes = devices.iter().map(|device| &device.device().class);
            let Some(class) = classes.find(|class| class.backend == input.problem.needs().backend) else {
                continue;
            };
            let attributes = class.attributes.clone();
            let pool = self.machine.pool().clone();
            let input = input.clone();
            running.spawn(async move {
                let file = input.path.display().to_string();
                let default = input.problem.space.default_config();
                let task = pool.in_environment(input.into()).await;
                (file, pool.check(&task, &default, &attributes).await.unwrap_or_default())
            });
        }
        let mut known_doubts = HashSet::new();
        for (file, mismatches) in running.join_all().await {
            if let Some(reason) = self.warn_of_doubts(&file, mismatches, &mut known_doubts) {
                anyhow::bail!("{file}: {reason}");
            }
        }
        Ok(())
    }

    /// The default is launched for the estimate only where it runs on a GPU alone: checking runs no host code.
    async fn estimate_cases(&self, cases: &mut [(Checked, &Input, &Attributes)], found: DeviceList) {
        let devices = self.machine.open(found.allow_host_code(false), false);
        for (checked, input, attributes) in
            cases.iter_mut().filter(|(checked, ..)| checked.compiles == Some(true))
        {
            let can_run = |device: &&LocalDevice| {
                let class = &device.device().class;
                class.attributes == **attributes && input.problem.needs().are_met(class, Reach::Kernels)
            };
            checked.estimate = tunefleet_worker::estimate(
                self.machine.pool(),
                input,
                attributes,
                devices.iter().find(can_run),
            )
            .await;
        }
    }
}
