//! Child processes for the compilers that are libraries: NVRTC and OpenCL's.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};
use tunefleet_cuda::{Compiler, Target, Toolkit};
use tunefleet_shared::Digest;
use tunefleet_shared::problem::Build;

use super::{Compiled, Sources};
use crate::child::{Child, Lost, Parent, Role};
use crate::opencl::{self, Address, Found};

/// Each OpenCL compiler holds a context, and with it memory on the device.
pub(crate) const OPENCL_COMPILERS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Job {
    Nvrtc(Toolkit, Target),
    Opencl(Address),
}

#[derive(Serialize, Deserialize)]
enum Request<'a> {
    /// The sources are left out when they are those of the last request.
    Compile {
        job: Cow<'a, Job>,
        sources: Option<Cow<'a, Sources>>,
        build: Box<Cow<'a, Build>>,
        /// A folder of the process's own, which its parent removes.
        scratch: PathBuf,
    },
    ListOpencl,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Compiled(Compiled),
    Devices(Vec<Found>),
    /// The machine's fault.
    Fault(String),
}

pub(crate) fn serve(parent: Parent) -> anyhow::Result<()> {
    // The executor must never wait for a core.
    let _ = rustix::process::nice(10);
    let (mut nvrtc, mut contexts, mut known) = (None, opencl::Compiler::default(), Sources::new());
    let mut answer = |request: Request<'static>| {
        let Request::Compile { job, sources, build, scratch } = request else {
            return Ok(Reply::Devices(opencl::devices()));
        };
        if let Some(new) = sources {
            known = new.into_owned();
        }
        let compiled = match job.into_owned() {
            Job::Opencl(address) => contexts.compile(address, &known, &build)?,
            Job::Nvrtc(toolkit, target) => {
                let compiler = nvrtc.get_or_insert_with(|| {
                    // NVRTC looks for headers in the working folder, and only the problem's may count.
                    drop(std::env::set_current_dir("/"));
                    let mut compiler = Compiler::new(toolkit)?;
                    compiler.precompile_in(scratch);
                    Ok::<_, tunefleet_cuda::Unavailable>(compiler)
                });
                compiler.as_mut().map_err(|error| error.clone())?.compile(&known, &build, target)
            }
        };
        anyhow::Ok(Reply::Compiled(compiled.map(Arc::new)))
    };
    parent.serve(|request| answer(request).unwrap_or_else(|error| Reply::Fault(format!("{error:#}"))))
}

/// Asks a child, since a broken OpenCL driver takes down whatever loads it.
pub(crate) async fn opencl_devices() -> anyhow::Result<Vec<Found>> {
    match Child::spawn(Role::Compiler, false)?.ask(&Request::ListOpencl, Duration::from_secs(60)).await {
        Ok(Reply::Devices(found)) => Ok(found),
        Ok(_) => Err(anyhow!("the compiler process answered out of turn")),
        Err(lost) => Err(anyhow!("the process that lists the OpenCL devices {lost}")),
    }
}

pub(super) struct Processes {
    /// For NVRTC and for OpenCL. Each with the digest of the sources that it has.
    idle: [Mutex<Vec<(Child, Digest)>>; 2],
    opencl_turns: Semaphore,
    has_used_opencl: AtomicBool,
}

impl Default for Processes {
    fn default() -> Self {
        Self {
            idle: Default::default(),
            opencl_turns: Semaphore::new(OPENCL_COMPILERS),
            has_used_opencl: false.into(),
        }
    }
}

impl Processes {
    /// Starts a process for NVRTC, and has it load the library and set it up by compiling an empty kernel.
    pub(super) async fn warm_up(&self, toolkit: Toolkit) {
        let sources = Sources::from([("empty.cu".into(), "__global__ void empty() {}".into())]);
        let build = Build { source: "empty.cu".into(), name_expression: "empty".into(), ..Build::default() };
        let job = Job::Nvrtc(toolkit, Target::MachineCode(80));
        drop(self.compile(&job, (Digest::of(&sources), &sources), &build, super::TIME_LIMIT).await);
    }

    pub(super) fn has_used_opencl(&self) -> bool {
        self.has_used_opencl.load(Ordering::Relaxed)
    }

    pub(super) async fn compile(
        &self,
        job: &Job,
        sources: (Digest, &Sources),
        build: &Build,
        limit: Duration,
    ) -> anyhow::Result<Result<Compiled, Lost>> {
        self.has_used_opencl.fetch_or(matches!(job, Job::Opencl(_)), Ordering::Relaxed);
        let (idle, _turn) = match job {
            Job::Nvrtc(..) => (&self.idle[0], None),
            Job::Opencl(_) => (&self.idle[1], Some(self.opencl_turns.acquire().await?)),
        };
        let ask = async |waiting: Option<(Child, Digest)>| {
            let (mut child, has_sources) = match waiting {
                Some((child, known)) => (child, known == sources.0),
                None => (Child::spawn(Role::Compiler, false)?, false),
            };
            let request = Request::Compile {
                job: Cow::Borrowed(job),
                sources: (!has_sources).then_some(Cow::Borrowed(sources.1)),
                build: Cow::Borrowed(build).into(),
                scratch: child.scratch().into(),
            };
            match child.ask(&request, limit).await {
                Ok(Reply::Compiled(compiled)) => {
                    idle.lock().await.push((child, sources.0));
                    Ok(Ok(compiled))
                }
                Ok(Reply::Fault(reason)) => Err(anyhow!(reason)),
                Ok(Reply::Devices(_)) => Err(anyhow!("the compiler process answered out of turn")),
                Err(lost) => Ok(Err(lost)),
            }
        };
        let waiting = idle.lock().await.pop();
        match ask(waiting).await? {
            // Something else may have ended it, such as a shortage of memory.
            Err(Lost::Died(_)) => ask(None).await,
            answer => Ok(answer),
        }
    }
}
