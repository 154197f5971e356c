//! Starts a child process, and talks to it from the parent's side.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::protocol::{self, Frame, Role};
use super::variables::PassedVariables;
use crate::backends::Sanitizer;

/// The first argument of [`ChildProgram::this_executable`].
pub const CHILD_COMMAND: &str = "__child";

/// Has a compiler keep its freed memory, in huge pages. Faulting it in anew takes a tenth of its time.
const KEEP_MEMORY: &str = "glibc.malloc.trim_threshold=536870912:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=16777216:glibc.malloc.hugetlb=1";

/// How long a child may take to start, even from a slow network file system.
const START_LIMIT: Duration = Duration::from_secs(120);

/// The program that is started for compilers and kernels. It must hand the one argument that follows
/// `arguments` to [`run_child`](super::run_child).
#[derive(Debug, Clone)]
pub struct ChildProgram {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    pub variables: PassedVariables,
}

impl ChildProgram {
    /// It gets all environment variables that do not look like secrets.
    pub fn new(path: impl Into<PathBuf>, arguments: Vec<OsString>) -> Self {
        Self { path: path.into(), arguments, variables: PassedVariables::all_but_secrets() }
    }

    /// The running program, with [`CHILD_COMMAND`] as its first argument.
    pub fn this_executable() -> Self {
        // This path stays the same program when an upgrade replaces the file.
        Self::new("/proc/self/exe", vec![CHILD_COMMAND.into()])
    }

    fn command(&self, role: Role, sanitizer: Option<&Sanitizer>) -> io::Result<Command> {
        let wrapper = sanitizer.and_then(|sanitizer| sanitizer.wrapper.split_first());
        let mut command = Command::new(wrapper.map_or(self.path.as_os_str(), |(program, _)| program));
        if let Some((_, options)) = wrapper {
            // To the wrapper, `/proc/self` would be itself.
            command.args(options).arg(self.path.canonicalize()?);
        }
        command.args(&self.arguments).arg(role.to_string());
        command.env_clear().envs(self.variables.of_this_process());
        command.envs(sanitizer.iter().flat_map(|sanitizer| sanitizer.environment.clone()));
        if wrapper.is_none() && self.path == Self::this_executable().path {
            command.arg0("tunefleet");
        }
        if role == Role::Compiler {
            command.env("GLIBC_TUNABLES", KEEP_MEMORY);
        }
        // The child gets a process group of its own, so that Ctrl-C does not reach it. Its death would be blamed on a
        // configuration.
        command.process_group(0).kill_on_drop(true);
        Ok(command)
    }
}

/// A child that gave no answer. It is dead by now.
#[derive(Debug, thiserror::Error)]
pub(super) enum Lost {
    #[error("gave no answer in {:.0} s", .0.as_secs_f64())]
    Hung(Duration),
    #[error("died ({0})")]
    Died(ExitStatus),
}

/// Kills a child and all that it has started, when it is dropped.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = rustix::process::kill_process_group(leader, Signal::KILL);
        }
    }
}

/// A running child. Dropping it kills the process.
pub(super) struct Child {
    group: ProcessGroup,
    process: tokio::process::Child,
    socket: tokio::net::UnixStream,
    scratch: tempfile::TempDir,
}

impl Child {
    /// Returns once the child has answered with its version. With `verbose`, what kernels print goes to
    /// standard error.
    pub(super) async fn start(program: &ChildProgram, role: Role, verbose: bool) -> anyhow::Result<Self> {
        let output = || if verbose { Stdio::from(io::stderr()) } else { Stdio::null() };
        Self::spawn(program.command(role, None)?.stdout(output()).stderr(output()), program, role).await
    }

    /// Starts an executor under a sanitizer. All that the two print goes to `log`.
    pub(super) async fn start_sanitized(
        program: &ChildProgram,
        sanitizer: &Sanitizer,
        log: &File,
    ) -> anyhow::Result<Self> {
        let mut command = program.command(Role::Executor, Some(sanitizer))?;
        Self::spawn(command.stdout(log.try_clone()?).stderr(log.try_clone()?), program, Role::Executor).await
    }

    async fn spawn(command: &mut Command, program: &ChildProgram, role: Role) -> anyhow::Result<Self> {
        let cannot_start = || format!("cannot start {} as the {role} process", program.path.display());
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let process = command.stdin(OwnedFd::from(theirs)).spawn();
        // The command would keep the child's end open, and its death would go unseen.
        command.stdin(Stdio::null());
        let process = process.with_context(cannot_start)?;
        let mut child = Self {
            group: ProcessGroup(process.id().and_then(|id| Pid::from_raw(id as i32))),
            process,
            socket: tokio::net::UnixStream::from_std(ours)?,
            scratch: tunefleet_shared::files::scratch_folder()?,
        };
        let version: String = child.exchange(None, START_LIMIT).await.with_context(cannot_start)?;
        let expected = protocol::version();
        ensure!(version == expected, "{}: it is tunefleet {version}, and this is {expected}", cannot_start());
        Ok(child)
    }

    /// A folder that lasts as long as the child.
    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Sends a request and waits for its answer. If this is cancelled or fails, the child is of no further use.
    pub(super) async fn ask<Answer: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<Answer, Lost> {
        match Frame::of(request) {
            Ok(frame) => self.exchange(Some(frame), limit).await,
            Err(_) => Err(Lost::Died(self.end().await)),
        }
    }

    async fn exchange<Answer: DeserializeOwned>(
        &mut self,
        request: Option<Frame>,
        limit: Duration,
    ) -> Result<Answer, Lost> {
        let exchange = async {
            if let Some(Frame(bytes)) = request {
                self.socket.write_all(&bytes).await?;
            }
            let mut body = vec![0; self.socket.read_u32().await? as usize];
            self.socket.read_exact(&mut body).await?;
            anyhow::Ok(rmp_serde::from_slice(&body)?)
        };
        // A process that the child has started may keep the socket open after the child's death.
        let answer_or_death = async {
            tokio::select! {
                biased;
                answer = exchange => answer,
                _ = self.process.wait() => anyhow::bail!("the child has ended"),
            }
        };
        match tokio::time::timeout(limit, answer_or_death).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) => Err(Lost::Died(self.end().await)),
            Err(_) => {
                self.end().await;
                Err(Lost::Hung(limit))
            }
        }
    }

    /// Kills it and all that it has started, and says how it ended. It returns once the device is free of the process.
    pub(super) async fn end(&mut self) -> ExitStatus {
        self.group = ProcessGroup(None);
        drop(self.process.start_kill());
        self.process.wait().await.unwrap_or_default()
    }

    /// Has it exit by itself, so that a wrapper can finish what it prints. After `limit` it is killed.
    pub(super) async fn dismiss(mut self, limit: Duration) {
        drop(self.socket.shutdown().await);
        drop(tokio::time::timeout(limit, self.process.wait()).await);
    }
}
