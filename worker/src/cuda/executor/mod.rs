//! The process that holds a GPU's context and buffers, and runs users' kernels.

mod arrays;
mod contest;
#[allow(unsafe_code)]
mod helpers;
#[allow(unsafe_code)]
mod loading;
pub(super) mod sampling;
mod stopwatch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tunefleet_cuda::Binary;
use tunefleet_cuda::driver::{self, Context};
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Geometry, Problem};
use tunefleet_shared::trial::{Failure, Outcome, Protocol, Stage};

use self::arrays::Arrays;
use self::contest::Contest;
use self::helpers::Helpers;
pub(super) use self::helpers::build as helper_build;
use self::stopwatch::Stopwatch;
use crate::child::Parent;

/// One study's finals often come after the next study's first shards.
const LOADED_PROBLEMS: usize = 3;

/// One launch of a built configuration.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub binary: Arc<Binary>,
    pub geometry: Geometry,
}

/// A built configuration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate(pub(super) Vec<Step>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Rules {
    pub protocol: Protocol,
    pub stage: Stage,
    /// A kernel may be launched on its own output.
    pub may_repeat: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Open { uuid: String, helpers: Arc<Binary> },
    Load { digest: Digest, problem: Box<Problem>, data: BTreeMap<Digest, PathBuf> },
    Measure { problem: Digest, candidates: Vec<Candidate>, rules: Rules },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Ready,
    NotLoaded,
    Measured(Vec<Outcome>),
    /// This candidate left the process unusable, perhaps only by `repeating` on its own output.
    Broken {
        culprit: usize,
        failure: Failure,
        repeating: bool,
    },
    /// The machine's fault.
    Fault(String),
}

struct Executor {
    context: Context,
    helpers: Helpers,
    stopwatch: Stopwatch,
    /// The newest first.
    loaded: Vec<(Digest, Problem, Arrays)>,
}

pub(crate) fn serve(parent: Parent) -> anyhow::Result<()> {
    let mut executor = None;
    parent.serve(|request| {
        answer(&mut executor, request).unwrap_or_else(|error| Reply::Fault(format!("{error:#}")))
    })
}

fn answer(executor: &mut Option<Executor>, request: Request) -> anyhow::Result<Reply> {
    match (request, &mut *executor) {
        (Request::Open { uuid, helpers }, _) => *executor = Some(Executor::open(&uuid, &helpers)?),
        (Request::Load { digest, problem, data }, Some(executor)) => {
            executor.load(digest, *problem, &data)?
        }
        (Request::Measure { problem, candidates, rules }, Some(executor)) => {
            return Ok(executor.measure(problem, &candidates, rules));
        }
        (_, None) => anyhow::bail!("no device is open"),
    }
    Ok(Reply::Ready)
}

impl Executor {
    fn open(uuid: &str, helpers: &Binary) -> anyhow::Result<Self> {
        let gpu = driver::gpus()?.into_iter().find(|gpu| gpu.uuid == uuid).context("the GPU is gone")?;
        let context = Context::open(&gpu)?;
        let helpers = Helpers::load(context, helpers)?;
        Ok(Self { context, helpers, stopwatch: Stopwatch::new(context)?, loaded: Vec::new() })
    }

    fn load(
        &mut self,
        digest: Digest,
        problem: Problem,
        data: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<()> {
        self.loaded.truncate(LOADED_PROBLEMS - 1);
        if Arrays::bytes_wanted(&problem) > self.context.free_bytes()? / 2 {
            self.loaded.clear();
        }
        let arrays = Arrays::upload(self.context, &self.helpers, &problem, data)?;
        self.loaded.insert(0, (digest, problem, arrays));
        Ok(())
    }

    fn measure(&self, digest: Digest, candidates: &[Candidate], rules: Rules) -> Reply {
        let Some((_, problem, arrays)) = self.loaded.iter().find(|(loaded, ..)| *loaded == digest) else {
            return Reply::NotLoaded;
        };
        let Self { context, helpers, stopwatch, .. } = self;
        Contest { context: *context, helpers, stopwatch, arrays, rules }
            .run(loading::load(*context, problem, arrays, candidates))
    }
}
