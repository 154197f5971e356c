//! How long an exhaustive run would take here.

use std::collections::HashSet;

use serde::Serialize;
use tunefleet_shared::Digest;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::problem::Input;
use tunefleet_shared::space::Shuffle;
use tunefleet_shared::trial::{Millis, Protocol};

use super::LocalDevice;
use crate::backends::TargetDevice;
use crate::build::CompilePool;
use crate::task::Task;

/// How many configurations are looked at to count the distinct builds.
const SAMPLE: u128 = 20_000;
/// A trial takes about this many launches, and this much for loading and checking.
const LAUNCHES: f64 = 3.0;
const OVERHEAD: Millis = Millis(2.0);
/// An estimate is not worth waiting longer for a launch.
const LAUNCH_LIMIT: Millis = Millis(2000.0);

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Estimate {
    pub time_ms: Millis,
    /// Without a GPU to run the default on, only compiling and the overhead of each trial are in it.
    pub has_launches: bool,
}

/// Extrapolates from the default configuration, as if all were like it. Compiling and measuring overlap.
pub async fn estimate(
    pool: &CompilePool,
    input: &Input,
    class: &DeviceClass,
    gpu: Option<&LocalDevice>,
) -> Option<Estimate> {
    let problem = &input.problem;
    let device = &class.attributes;
    let default = problem.space.default_config();
    let domain = problem.domain(device).ok()?;
    let task = Task::new(problem.unchecked(), input.data.clone());
    let trials = domain.count().configurations as f64;
    let order = Shuffle::new(domain.positions(), 0);
    let sample = Vec::from_iter(
        (0..domain.positions().min(SAMPLE))
            .filter_map(|step| Some(domain.config(&domain.at(order.at(step))?))),
    );
    let mut compiling = 0.0;
    for launch in &problem.launches {
        let builds: HashSet<_> = sample
            .iter()
            .map(|config| Digest::of(&launch.build(problem.scope(device), config).ok()))
            .collect();
        // While most of the sample is distinct, there is more beyond it.
        let distinct = if 2 * builds.len() > sample.len() {
            trials * builds.len() as f64 / sample.len() as f64
        } else {
            builds.len() as f64
        };
        let target = TargetDevice { class, address: None };
        compiling += distinct * pool.build(&task, launch, &default, target).await.ok()?.compile_ms.0
            / pool.width() as f64;
    }
    let mut launch = None;
    if let Some(gpu) = gpu {
        let protocol = Protocol { timeout_ms: LAUNCH_LIMIT, ..Protocol::default() };
        launch = gpu.inspect(&task, &default, protocol).await.ok().and_then(|seen| seen.outcome.time());
    }
    let measuring = trials * (OVERHEAD.0 + LAUNCHES * launch.unwrap_or_default().0);
    Some(Estimate { time_ms: Millis(measuring.max(compiling)), has_launches: launch.is_some() })
}
