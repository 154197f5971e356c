//! Runs one configuration's host code in a process of its own.
//!
//! The process is a fork of the executor, and shares only the problem's arrays with it. So no static variable,
//! library setting, thread or leaked memory of one configuration reaches another.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Once;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, set_parent_process_death_signal, waitid,
    waitpid,
};
use tunefleet_measure::Fault;
use tunefleet_shared::trial::FailureKind;

use super::function::STACK_BYTES;
use crate::backends::faults::death_of_executor;

/// The new process only has to start a thread, which takes this long on no machine that still works.
const START_LIMIT: Duration = Duration::from_secs(60);
/// Loading a library runs the constructors of its static variables, which may build large tables.
const LOAD_LIMIT: Duration = Duration::from_secs(300);
/// A helper that the user's code has forked keeps the socket open after a crash. So while no answer comes, the process
/// itself is looked at this often.
const LIFE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A socket refuses a timeout of zero.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// Dropping it kills the process.
pub(super) struct Runner {
    process: Pid,
    socket: UnixStream,
}

impl Runner {
    /// In the new process, `load` loads the code and gives the function that each [`Runner::call`] calls.
    pub(super) fn start<Call: Fn() -> Result<f64, Fault>>(
        load: impl FnOnce() -> Result<Call, Fault> + Send,
    ) -> Result<Self, Fault> {
        wait_for_thread_pool();
        let (socket, theirs) = UnixStream::pair()?;
        // SAFETY: the executor's other threads wait for work and hold no lock, and the child never returns.
        let process = match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error().into()),
            id => Pid::from_raw(id),
        };
        let Some(process) = process else { run_forked(theirs, load) };
        drop(theirs);
        let runner = Self { process, socket };
        // The first answer comes before any code of the user's has run, so no configuration is to blame without it.
        if let Err(fault) = runner.answer(START_LIMIT, || Fault::machine("it has not answered")) {
            return Err(Fault::machine(format!("cannot start a process for host code: {fault:#}")));
        }
        let too_slow = || {
            Fault::config(FailureKind::Timeout, format!("loading it took over {} s", LOAD_LIMIT.as_secs()))
        };
        runner.answer(LOAD_LIMIT, too_slow).map(|_| runner)
    }

    pub(super) fn call(&self, limit: Duration) -> Result<f64, Fault> {
        // If the process is gone, waiting for its answer says why.
        drop((&self.socket).write_all(&[0]));
        self.answer(limit, || Fault::timeout(limit))
    }

    pub(super) fn process(&self) -> Pid {
        self.process
    }

    /// `when_late` gives the fault for an answer that does not come within the limit.
    fn answer(&self, limit: Duration, when_late: impl FnOnce() -> Fault) -> Result<f64, Fault> {
        match read_message(Awaited { runner: self, began: Instant::now(), limit }) {
            Ok(message) => rmp_serde::from_slice(&message).map_err(Fault::crashed)?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(when_late()),
            Err(_) => Err(self.status().map_or_else(Fault::from, death_of_executor)),
        }
    }

    /// An ended process stays to be waited for, so that [`Runner::status`] can still say how it ended.
    fn has_ended(&self) -> io::Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.process), options)?.is_some())
    }

    /// Kills it, and says how it ended.
    fn status(&self) -> io::Result<ExitStatus> {
        kill_process(self.process, Signal::KILL)?;
        let ended = waitpid(Some(self.process), WaitOptions::empty())?;
        Ok(ExitStatus::from_raw(ended.map_or(0, |(_, status)| status.as_raw())))
    }
}

/// A thread takes locks while it starts: those of Rust's runtime and, under a sanitizer, those of the allocator. A fork
/// at that moment inherits them locked, and hangs. The pool that unpacks arrays may be done with a small problem before
/// all its threads have started, so this waits for them.
fn wait_for_thread_pool() {
    static HAS_STARTED: Once = Once::new();
    HAS_STARTED.call_once(|| drop(rayon::broadcast(|_| ())));
}

impl Drop for Runner {
    fn drop(&mut self) {
        // The number of a process that has been waited for may be another's by now.
        if matches!(waitpid(Some(self.process), WaitOptions::NOHANG), Ok(None)) {
            drop(self.status());
        }
    }
}

/// The bytes of one answer. They end when the process does, and reading gives `WouldBlock` once the limit is over.
struct Awaited<'a> {
    runner: &'a Runner,
    began: Instant,
    limit: Duration,
}

impl Read for Awaited<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let left = self.limit.saturating_sub(self.began.elapsed());
            self.runner.socket.set_read_timeout(Some(left.clamp(SHORTEST_WAIT, LIFE_CHECK_INTERVAL)))?;
            match (&self.runner.socket).read(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if self.runner.has_ended()? {
                        return Ok(0);
                    }
                    if self.began.elapsed() >= self.limit {
                        return Err(error);
                    }
                }
                read => return read,
            }
        }
    }
}

/// A message is one answer, after its length.
fn read_message(mut socket: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut message).map(|()| message)
}

fn send(mut socket: &UnixStream, answer: &Result<f64, Fault>) -> anyhow::Result<()> {
    let message = rmp_serde::to_vec(answer)?;
    Ok(socket.write_all(&[&u32::try_from(message.len())?.to_be_bytes()[..], &message].concat())?)
}

fn run_forked<Call: Fn() -> Result<f64, Fault>>(
    socket: UnixStream,
    load: impl FnOnce() -> Result<Call, Fault> + Send,
) -> ! {
    let serve = || {
        send(&socket, &Ok(0.0))?;
        let call = match load() {
            Ok(call) => call,
            Err(fault) => return send(&socket, &Err(fault)),
        };
        send(&socket, &Ok(0.0))?;
        loop {
            (&socket).read_exact(&mut [0])?;
            send(&socket, &call())?;
        }
    };
    // While it lives, it keeps the executor's socket open, and the worker would wait for a dead executor.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    std::thread::scope(|scope| {
        if let Err(error) = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, serve) {
            drop(send(&socket, &Err(error.into())));
        }
    });
    // SAFETY: it ends the process, without the exit handlers that belong to the executor.
    unsafe { libc::_exit(0) }
}
