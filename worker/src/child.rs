//! Child processes, which contain compilers and kernels that crash or hang.
//!
//! A child is this same program. It gets no token, talks over a socket that is its standard
//! input, and ends as soon as that socket closes.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// The hidden subcommand under which the program must call [`run_child`].
pub const CHILD_COMMAND: &str = "__child";
/// What a child keeps of the environment: all else may be a secret.
const INHERITED: &[&str] = &[
    "CUDA",
    "NVIDIA_",
    "LD_",
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "OCL_",
    "OPENCL_",
    "POCL_",
    "ROCR_",
    "GPU_",
    "OMP_",
    "GOMP_",
    "KMP_",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "PYTHONPATH",
];

/// Has a compiler keep its freed memory, in huge pages. Faulting it in anew takes a tenth of NVRTC's time.
const KEEP_MEMORY: &str = "glibc.malloc.trim_threshold=536870912:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=16777216:glibc.malloc.hugetlb=1";

#[derive(Debug, Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Role {
    Compiler,
    Executor,
}

/// Serves the parent, and never returns unless it cannot start.
pub fn run_child(role: &str) -> anyhow::Result<()> {
    let role = role.parse().context("unknown role")?;
    let parent = Parent(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    match role {
        Role::Compiler => crate::compile::serve(parent),
        Role::Executor => crate::executor::serve(parent),
    }
}

/// A command without this process's secrets, which ends when it is dropped.
pub(crate) fn confined(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let inherited = std::env::vars_os()
        .filter(|(name, _)| INHERITED.iter().any(|p| name.to_string_lossy().starts_with(p)));
    let mut command = Command::new(program);
    // In a group of its own Ctrl-C does not reach it, which would get its death blamed on a configuration.
    command.env_clear().envs(inherited).process_group(0).kill_on_drop(true);
    command
}

/// Kills what a [`confined`] process has started, when it is dropped.
pub(crate) struct Group(Option<Pid>);

impl Group {
    pub(crate) fn of(process: &tokio::process::Child) -> Self {
        Self(process.id().and_then(|id| Pid::from_raw(id as i32)))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|leader| rustix::process::kill_process_group(leader, Signal::KILL));
    }
}

/// The child's end.
pub(crate) struct Parent(UnixStream);

impl Parent {
    pub(crate) fn serve<Q, A>(mut self, mut answer: impl FnMut(Q) -> A) -> anyhow::Result<()>
    where
        Q: DeserializeOwned + Send + 'static,
        A: Serialize,
    {
        let (requests, incoming) = mpsc::channel();
        let mut socket = self.0.try_clone()?;
        std::thread::spawn(move || {
            while let Ok(request) = read_frame(&mut socket) {
                drop(requests.send(request));
            }
            // An ordinary exit would wait for a hanging kernel or compiler.
            let _ = rustix::process::kill_process_group(rustix::process::getpid(), Signal::KILL);
        });
        for request in incoming {
            self.0.write_all(&frame(&answer(request))?)?;
        }
        Ok(())
    }
}

fn frame(message: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    let body = rmp_serde::to_vec_named(message)?;
    Ok([&u32::try_from(body.len())?.to_be_bytes()[..], &body].concat())
}

fn read_frame<T: DeserializeOwned>(socket: &mut UnixStream) -> anyhow::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(rmp_serde::from_slice(&body)?)
}

/// A child that gave no answer. It is dead by now.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("gave no answer in {:.0} s", .0.as_secs_f64())]
    Hung(Duration),
    #[error("died ({0})")]
    Died(String),
}

/// The parent's end. Dropping it kills the child.
pub(crate) struct Child {
    _group: Group,
    process: tokio::process::Child,
    socket: tokio::net::UnixStream,
    scratch: tempfile::TempDir,
}

impl Child {
    /// With `verbose`, what kernels print goes to standard error.
    pub(crate) fn spawn(role: Role, verbose: bool) -> anyhow::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;

        let output = || if verbose { Stdio::from(io::stderr()) } else { Stdio::null() };
        // This path stays the same program when an upgrade replaces the file.
        let process = confined("/proc/self/exe")
            .arg0("tunefleet")
            .args([CHILD_COMMAND, &role.to_string()])
            .envs(matches!(role, Role::Compiler).then_some(("GLIBC_TUNABLES", KEEP_MEMORY)))
            .stdin(OwnedFd::from(theirs))
            .stdout(output())
            .stderr(output())
            .spawn()
            .with_context(|| format!("cannot start the {role} process"))?;
        Ok(Self {
            _group: Group::of(&process),
            process,
            socket: tokio::net::UnixStream::from_std(ours)?,
            scratch: tempfile::Builder::new().prefix("tunefleet-").tempdir()?,
        })
    }

    /// A folder that lasts as long as the child.
    pub(crate) fn scratch(&self) -> &std::path::Path {
        self.scratch.path()
    }

    /// If this is cancelled or fails, the child is of no further use.
    pub(crate) async fn ask<A: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<A, Lost> {
        let exchange = async {
            self.socket.write_all(&frame(request)?).await?;
            let mut body = vec![0; self.socket.read_u32().await? as usize];
            self.socket.read_exact(&mut body).await?;
            anyhow::Ok(rmp_serde::from_slice(&body)?)
        };
        match tokio::time::timeout(limit, exchange).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) => Err(Lost::Died(self.end().await)),
            Err(_) => {
                self.end().await;
                Err(Lost::Hung(limit))
            }
        }
    }

    /// Returns once the device is free of it, with how it ended.
    pub(crate) async fn end(&mut self) -> String {
        drop(self.process.start_kill());
        self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}
