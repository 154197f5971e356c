//! The state folder, which one process holds at a time.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::event::Events;

pub(crate) struct State {
    pub folder: PathBuf,
    _lock: File,
}

impl State {
    /// Waits for a folder that the user named. Of the default ones, it takes the first that is free.
    pub(crate) fn take(named: Option<&Path>, events: &Events) -> anyhow::Result<Self> {
        if let Some(folder) = named {
            return Self::try_take(folder)?.map_or_else(|| Self::wait_for(folder, events), Ok);
        }
        let mut number = 0;
        loop {
            number += 1;
            if let Some(state) = Self::try_take(&default_folder(&format!("tune-{number}"))?)? {
                return Ok(state);
            }
        }
    }

    pub(crate) fn take_now(folder: &Path) -> anyhow::Result<Self> {
        Self::try_take(folder)?
            .with_context(|| format!("another tunefleet is using the state folder {}", folder.display()))
    }

    fn try_take(folder: &Path) -> anyhow::Result<Option<Self>> {
        let lock = lock_file(folder)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { folder: folder.to_owned(), _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(unusable(folder)),
        }
    }

    fn wait_for(folder: &Path, events: &Events) -> anyhow::Result<Self> {
        events.note(format_args!("waiting for the other tunefleet that uses {}", folder.display()));
        let lock = lock_file(folder)?;
        lock.lock().with_context(|| unusable(folder))?;
        Ok(Self { folder: folder.to_owned(), _lock: lock })
    }
}

pub(crate) fn database(folder: &Path) -> PathBuf {
    folder.join("tunefleet.db")
}

pub(crate) fn store(folder: &Path) -> PathBuf {
    folder.join("store")
}

/// The compile cache.
pub(crate) fn binaries(folder: &Path) -> PathBuf {
    folder.join("binaries")
}

/// For the tokens and logs of Slurm's workers.
pub(crate) fn pools(folder: &Path) -> PathBuf {
    folder.join("pools")
}

fn lock_file(folder: &Path) -> anyhow::Result<File> {
    let open = || File::options().create(true).append(true).open(folder.join("lock"));
    fs::create_dir_all(folder).and_then(|()| open()).with_context(|| unusable(folder))
}

/// The error for a state folder that is full, or whose contents cannot be read.
pub(crate) fn damaged(folder: &Path, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!(
        "the state folder {} is full or damaged ({cause}); free some space there, delete the folder (its trials are \
         then measured again), or name another with --state",
        folder.display()
    )
}

/// The certificate that the workers of `tunefleet slurm` pin.
pub(crate) fn certificate(folder: &Path) -> PathBuf {
    folder.join("coordinator.crt")
}

fn unusable(folder: &Path) -> String {
    format!("cannot use the state folder {}; name another with --state", folder.display())
}

pub(crate) fn admin_token(folder: &Path) -> PathBuf {
    folder.join("admin.token")
}

/// The folder that the user named, or else the default one of this name.
pub(crate) fn named_or_default(named: Option<&Path>, default: &str) -> anyhow::Result<PathBuf> {
    named.map_or_else(|| default_folder(default), |folder| Ok(folder.to_owned()))
}

pub(crate) fn default_folder(name: &str) -> anyhow::Result<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(base
        .context("there is no home folder; name a state folder with --state")?
        .join("tunefleet")
        .join(name))
}
