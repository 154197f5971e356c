//! Runs a compiler or a generator, in a folder that holds the problem's sources.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tunefleet_shared::problem::MAX_PROBLEM_BYTES;
use tunefleet_shared::trial::{Failure, FailureKind};

use super::{Sources, compile_error};
use crate::child::{Group, confined};

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(300);

pub(super) struct Printed {
    pub output: String,
    pub log: String,
}

/// A name that would lead out of the folder is left out.
pub(crate) fn write_sources(sources: &Sources) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("tunefleet-").tempdir()?;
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

/// The words go to the program as they are: there is no shell. An outer error is the machine's fault.
pub(super) async fn run(
    words: &[String],
    folder: &Path,
    limit: Duration,
) -> io::Result<Result<Printed, Failure>> {
    let program = words.first().map_or("", String::as_str);
    let failed =
        |what: String| Ok(Err(Failure::new(FailureKind::CompileError, format!("`{program}` {what}"))));
    let mut command =
        if program.starts_with("./") { confined(folder.join(program)) } else { confined(program) };
    command.args(words.iter().skip(1)).current_dir(folder).env("TMPDIR", folder);
    let mut process = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return failed("is not installed".into()),
        started => started?,
    };
    let (_group, output, log) = (Group::of(&process), process.stdout.take(), process.stderr.take());
    let all = async { tokio::try_join!(process.wait(), text_of(output), text_of(log)) };
    match tokio::time::timeout(limit, all).await {
        Err(_) => failed(format!("gave no answer in {} s", limit.as_secs())),
        Ok(Err(error)) => failed(error.to_string()),
        Ok(Ok((status, output, log))) if status.success() => Ok(Ok(Printed { output, log })),
        Ok(Ok((status, _, log))) if log.trim().is_empty() => failed(format!("failed ({status})")),
        Ok(Ok((_, _, log))) => Ok(Err(compile_error(&log))),
    }
}

async fn text_of(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_PROBLEM_BYTES).read_to_end(&mut bytes).await? as u64 == MAX_PROBLEM_BYTES
    {
        return Err(io::Error::other(format!("printed over {} MiB", MAX_PROBLEM_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
