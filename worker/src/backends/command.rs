//! Runs a compiler or a generator, in a folder that holds the problem's sources.
//!
//! This happens in a child process. Its parent enforces the time limit, by killing the whole process group.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tunefleet_measure::Fault;
use tunefleet_shared::problem::MAX_PROBLEM_BYTES;
use tunefleet_shared::trial::FailureKind;

use super::{Sources, compile_error};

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
            fs::write(&path, text)?;
            if text.starts_with("#!") {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            }
        }
    }
    Ok(folder)
}

/// The words go to the program as they are: there is no shell.
pub(crate) fn run(words: &[String], folder: &Path) -> Result<Printed, Fault> {
    let program = words.first().map_or("", String::as_str);
    let failed = |what: String| Fault::config(FailureKind::CompileError, format!("`{program}` {what}"));
    let mut command =
        if program.starts_with("./") { Command::new(folder.join(program)) } else { Command::new(program) };
    command.args(words.iter().skip(1)).current_dir(folder).env("TMPDIR", folder).env_remove("GLIBC_TUNABLES");
    let mut process = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(failed("is not installed".into()));
        }
        started => started?,
    };
    // Both pipes are read at once, or the program could block on the other one.
    let log_pipe = process.stderr.take();
    let log_reader = std::thread::spawn(|| read_text(log_pipe));
    let output = read_text(process.stdout.take());
    let status = process.wait()?;
    let log = log_reader.join().map_err(|_| Fault::machine("cannot read a compiler's log"))?;
    match (output, log) {
        (Err(error), _) | (_, Err(error)) => Err(failed(error.to_string())),
        (Ok(output), Ok(log)) if status.success() => Ok(Printed { output, log }),
        (_, Ok(log)) if log.trim().is_empty() => Err(failed(format!("failed ({status})"))),
        (_, Ok(log)) => Err(compile_error(&log)),
    }
}

/// Past the limit it closes the pipe, which ends a program that goes on printing.
fn read_text(pipe: Option<impl Read>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_PROBLEM_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PROBLEM_BYTES
    {
        return Err(io::Error::other(format!("printed over {} MiB", MAX_PROBLEM_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
