//! Reads earlier jobs, from a server or from a state folder.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use tunefleet_client::Client;
use tunefleet_shared::files;
use tunefleet_shared::wire::{JobId, JobStatus};

use super::ResultsFile;
use crate::connection::Connection;
use crate::embedded::Embedded;
use crate::error::{Error, OrBadInput, Result};
use crate::job;
use crate::outputs::refuse_to_replace;
use crate::state::{self, State};

/// Where jobs are stored.
pub enum JobStore {
    Server(Connection),
    /// A state folder that is not in use.
    Folder(PathBuf),
}

impl JobStore {
    /// The status of this job or of the latest. Its trials are written to `file`, if one is given.
    pub async fn results(&self, job: Option<JobId>, file: Option<&ResultsFile>) -> Result<JobStatus> {
        let read = async |client: &Client| {
            let status = job::status(client, job, None).await?;
            if let Some(file) = file {
                file.write(client, &status.studies).await?;
            }
            Ok(status)
        };
        self.with_client(read).await
    }

    /// Writes the HTML report of this job or of the latest, and returns which job that is.
    pub async fn write_report(&self, job: Option<JobId>, path: &Path) -> Result<JobId> {
        if let Self::Folder(folder) = self {
            refuse_to_replace(path, &[], [&state::database(folder)]).or_bad_input()?;
        }
        let write = async |client: &Client| {
            let job = job::status(client, job, None).await?.job.id;
            let text = client.html_report(job).await?;
            let written = path
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| files::replace(path, |mut file| file.write_all(text.as_bytes())));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            Ok(job)
        };
        self.with_client(write).await
    }

    async fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let folder = match self {
            Self::Server(connection) => return work(&connection.client()?).await,
            Self::Folder(folder) => folder,
        };
        if !state::database(folder).exists() {
            return Err(Error::BadInput(anyhow!("{} is not a state folder", folder.display())));
        }
        let embedded = Embedded::start(0, State::take_now(folder).or_bad_input()?, None).await?;
        let worked = work(&embedded.client).await;
        embedded.stop().await?;
        worked
    }
}
