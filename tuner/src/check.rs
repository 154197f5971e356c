//! Reads problems, counts their spaces and compiles them, without tuning.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use serde::Serialize;
use tokio::task::JoinSet;
use tunefleet_client::Client;
use tunefleet_shared::device::{Attributes, BackendKind, DeviceClass, Reach};
use tunefleet_shared::problem::{Input, Language, Mismatch, ProblemSize};
use tunefleet_shared::space::Count;
pub use tunefleet_worker::Estimate;
use tunefleet_worker::{
    DeviceList, Fault, LocalDevice, Task, Usage, class_of_architecture, compiles_without_device,
    typical_class,
};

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
    /// Architectures such as `gfx90a` or `sm_80`, which take the place of this machine's devices.
    pub architectures: Vec<String>,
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

/// One problem on one class of device.
struct Case<'a> {
    checked: Checked,
    input: &'a Input,
    class: DeviceClass,
}

impl Tuner {
    pub async fn check(&self, sources: &[Source], options: &CheckOptions) -> Result<Vec<Checked>> {
        let compiles = options.compile != Compile::Nothing;
        let reading = ReadOptions { space_is_enough: !compiles, ..options.reading.clone() };
        let inputs = reading.read(sources, &self.events).or_bad_input()?;
        let named: Result<Vec<_>> =
            options.architectures.iter().map(|name| named_class(name).or_bad_input()).collect();
        let named = named?;
        let mut found = DeviceList::default();
        let mut discovered = BTreeMap::new();
        for backend in backends_needed(&inputs).into_iter().filter(|_| named.is_empty()) {
            discovered.insert(backend, self.classes_of(backend, &mut found).await);
        }
        let mut cases = Vec::new();
        for input in &inputs {
            let classes = match named.is_empty() {
                true => present_or_typical(input, &discovered, compiles).context(CANNOT_COMPILE),
                false => suited(input, &named),
            };
            for class in classes.or_bad_input()? {
                cases.push(Case { checked: self.count(input, &class).or_bad_input()?, input, class });
            }
        }
        let backends: BTreeSet<_> = cases.iter().map(|case| case.class.backend).collect();
        for backend in backends.into_iter().filter(|_| compiles) {
            self.machine.require_compiler(backend).context(CANNOT_COMPILE).or_bad_input()?;
        }
        if cases.iter().any(|case| case.checked.device.is_none()) {
            self.events.note(format_args!("no GPU here: counting for {}", Attributes::TYPICAL));
        }
        if compiles {
            self.compile_cases(&mut cases, options).await?;
            self.estimate_cases(&mut cases, found).await;
        }
        Ok(cases.into_iter().map(|case| case.checked).collect())
    }

    /// The classes of a back end's devices, which are added to `found`. It fails if there is no device.
    async fn classes_of(
        &self,
        backend: BackendKind,
        found: &mut DeviceList,
    ) -> anyhow::Result<Vec<DeviceClass>> {
        let list = self.machine.discover(backend).await?;
        let mut classes: Vec<_> = list.devices().map(|device| device.class.clone()).collect();
        classes.sort_by(|a, b| a.name.cmp(&b.name));
        classes.dedup();
        found.append(list);
        Ok(classes)
    }

    fn count(&self, input: &Input, class: &DeviceClass) -> anyhow::Result<Checked> {
        let Input { path, problem, .. } = input;
        let (count, uncomputable) = inputs::count(input, &class.attributes, &self.events)?;
        Ok(Checked {
            file: path.to_string_lossy().into_owned(),
            key: problem.key.clone(),
            problem_size: problem.size,
            device: Some(class.name.clone()).filter(|name| !name.is_empty()),
            count,
            uncomputable,
            has_reference: problem.has_reference(),
            compiles: None,
            estimate: None,
        })
    }

    async fn compile_cases(&self, cases: &mut [Case<'_>], options: &CheckOptions) -> Result<()> {
        let began = Instant::now();
        let pool = self.machine.pool();
        if let Some(CompileCache { state, bytes, coordinator }) = &options.cache {
            pool.cache_in(state::binaries(state), *bytes, coordinator.clone()).or_bad_input()?;
        }
        let start = |case: &Case<'_>| {
            tokio::spawn(self.clone().compile(case.input.clone(), case.class.clone(), options.compile))
        };
        let running: Vec<_> = cases.iter().map(start).collect();
        for (Case { checked, .. }, compiling) in cases.iter_mut().zip(running) {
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
    async fn compile(self, input: Input, class: DeviceClass, which: Compile) -> anyhow::Result<bool> {
        let file = input.path.display().to_string();
        let default = input.problem.space.default_config();
        let names = input.problem.space.names();
        let domain = (which == Compile::All).then(|| input.problem.domain(&class.attributes)).transpose()?;
        let all = domain
            .iter()
            .flat_map(|domain| (0..domain.positions()).filter_map(|at| Some(domain.config(&domain.at(at)?))));
        let mut configs = [default.clone()].into_iter().chain(all.filter(|config| *config != default));
        let pool = self.machine.pool();
        let task = pool.in_environment(Task::from(input), class.backend).await;
        let context = Arc::new((pool.clone(), task, class));
        let mut running = JoinSet::new();
        let mut default_compiles = true;
        let mut known_doubts = HashSet::new();
        loop {
            for config in configs.by_ref().take(BUILDS_PER_CORE * pool.width() - running.len()) {
                let context = context.clone();
                running.spawn(async move {
                    let (pool, task, class) = &*context;
                    (pool.check(task, &config, class).await, config)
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
            let Some(class) = classes.find(|class| input.problem.needs().runs_on(class.backend)) else {
                continue;
            };
            let class = class.clone();
            let pool = self.machine.pool().clone();
            let input = input.clone();
            running.spawn(async move {
                let file = input.path.display().to_string();
                let default = input.problem.space.default_config();
                let task = pool.in_environment(input.into(), class.backend).await;
                (file, pool.check(&task, &default, &class).await.unwrap_or_default())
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
    async fn estimate_cases(&self, cases: &mut [Case<'_>], found: DeviceList) {
        let devices = self.machine.open(found.allow_host_code(false), false);
        for Case { checked, input, class } in
            cases.iter_mut().filter(|case| case.checked.compiles == Some(true))
        {
            let may_run = input.problem.needs().are_met(class, Reach::Kernels);
            let device = devices.iter().find(|device| may_run && device.device().class == *class);
            checked.estimate = tunefleet_worker::estimate(self.machine.pool(), input, class, device).await;
        }
    }
}

fn named_class(name: &str) -> anyhow::Result<DeviceClass> {
    class_of_architecture(&name.trim().to_lowercase())
        .with_context(|| format!("`{name}` is no architecture; name one such as gfx90a or sm_80"))
}

/// Those of the named classes that can run a problem.
fn suited(input: &Input, named: &[DeviceClass]) -> anyhow::Result<Vec<DeviceClass>> {
    let needs = input.problem.needs();
    let classes: Vec<_> = named.iter().filter(|class| needs.runs_on(class.backend)).cloned().collect();
    let advice = match needs.backend {
        BackendKind::Cuda => "; if its source is also HIP, give it `language = [\"cuda\", \"hip\"]`",
        _ => "",
    };
    anyhow::ensure!(
        !classes.is_empty(),
        "{}: none of these architectures runs {}{advice}",
        input.path.display(),
        needs.backend
    );
    Ok(classes)
}

/// The classes of this machine that can run a problem, or else a typical one.
fn present_or_typical(
    input: &Input,
    discovered: &BTreeMap<BackendKind, anyhow::Result<Vec<DeviceClass>>>,
    compiles: bool,
) -> anyhow::Result<Vec<DeviceClass>> {
    let needs = input.problem.needs();
    let present: Vec<_> =
        needs.backends().flat_map(|backend| &discovered[&backend]).flatten().cloned().collect();
    match &discovered[&needs.backend] {
        _ if !present.is_empty() => Ok(present),
        Err(error) if compiles && !compiles_without_device(needs.backend) => anyhow::bail!("{error:#}"),
        _ => Ok(vec![typical_class(needs.backend)]),
    }
}
