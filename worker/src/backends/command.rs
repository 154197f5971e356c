//! Runs a compiler or a generator, in a folder that holds the problem's sources.
//!
//! This happens in a child process. Its parent enforces the time limit, by killing the whole process group.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tunefleet_measure::Fault;
use tunefleet_shared::problem::MAX_PROBLEM_BYTES;
use tunefleet_shared::trial::FailureKind;
use tunefleet_shared::{lossless_text, original_bytes};

use super::Sources;
use super::faults::{compile_error, is_kill};

/// The exit code of a shell script whose command does not exist.
const COMMAND_NOT_FOUND: i32 = 127;

/// How long a pipe may stay open after its program has exited. A daemon that it has started, as compiler caches
/// do, keeps it open for good.
const PIPE_GRACE: Duration = Duration::from_secs(2);

/// What a command that succeeded has printed.
pub(crate) struct Printed {
    pub output: String,
    pub log: String,
}

/// Writes the sources to a new folder under `scratch`. A name that would lead out of the folder is left out.
pub(crate) fn write_sources(sources: &Sources, scratch: &Path) -> io::Result<TempDir> {
    let folder = tempfile::tempdir_in(scratch)?;
    for (name, text) in sources {
        if Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
            fs::write(&path, original_bytes(text))?;
            if text.starts_with("#!") {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            }
        }
    }
    Ok(folder)
}

/// A command that runs in `folder`. The words go to the program as they are: there is no shell.
pub(crate) fn command(words: &[String], folder: &Path) -> Command {
    let program = words.first().map_or("", String::as_str);
    let mut command =
        if program.starts_with("./") { Command::new(folder.join(program)) } else { Command::new(program) };
    command.args(words.iter().skip(1)).current_dir(folder).env("TMPDIR", folder).env_remove("GLIBC_TUNABLES");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs a [`command`] that works on these sources.
pub(crate) fn run(command: &mut Command, sources: &Sources) -> Result<Printed, Fault> {
    run_and_read_log(command, sources, false)
}

/// Like [`run`], for a program that prints its errors to standard output. All that it prints is its log.
pub(super) fn run_with_log_on_output(command: &mut Command, sources: &Sources) -> Result<String, Fault> {
    run_and_read_log(command, sources, true).map(|printed| printed.log)
}

fn run_and_read_log(command: &mut Command, sources: &Sources, output_is_log: bool) -> Result<Printed, Fault> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let failed = |what: String| Fault::config(FailureKind::CompileError, format!("`{program}` {what}"));
    let mut process = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Fault::machine(format!("`{program}` is not installed")),
        _ => Fault::machine(format!("cannot start `{program}`: {error}")),
    })?;
    // Both pipes are read at once, or the program could block on the other one.
    let pipes = [start_reading(process.stdout.take()), start_reading(process.stderr.take())];
    let status = process.wait()?;
    let deadline = Instant::now() + PIPE_GRACE;
    let [output, log] = pipes.map(|chunks| collect_text(&chunks, deadline));
    let log = log
        .map(|text| output.as_deref().ok().filter(|_| output_is_log).unwrap_or_default().to_owned() + &text);
    let log = log.map(|text| String::from_utf8_lossy(&original_bytes(&text)).into_owned());
    match (output, log) {
        (Err(error), _) | (_, Err(error)) => Err(failed(error.to_string())),
        (Ok(output), Ok(log)) if status.success() => Ok(Printed { output, log }),
        _ if is_kill(status) => Err(Fault::machine(format!("`{program}` was killed ({status})"))),
        (_, Ok(log)) if status.code() == Some(COMMAND_NOT_FOUND) => {
            Err(Fault::machine(format!("`{program}` needs a program that is not installed: {}", log.trim())))
        }
        (_, Ok(log)) if log.trim().is_empty() => Err(failed(format!("failed ({status})"))),
        (_, Ok(log)) => Err(compile_error(&log, sources)),
    }
}

/// Past the limit it closes the pipe, which ends a program that goes on printing.
fn start_reading(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, chunks) = mpsc::channel();
    if let Some(mut pipe) = pipe.map(|pipe| pipe.take(MAX_PROBLEM_BYTES)) {
        std::thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut chunk)
                && sender.send(chunk[..length].to_vec()).is_ok()
            {}
        });
    }
    chunks
}

fn collect_text(chunks: &Receiver<Vec<u8>>, deadline: Instant) -> io::Result<String> {
    let mut bytes = Vec::new();
    while let Ok(chunk) = chunks.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        bytes.extend(chunk);
    }
    if bytes.len() as u64 == MAX_PROBLEM_BYTES {
        return Err(io::Error::other(format!("printed over {} MiB", MAX_PROBLEM_BYTES >> 20)));
    }
    Ok(lossless_text(&bytes))
}
