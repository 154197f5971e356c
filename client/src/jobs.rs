//! The routes for people: submitting a job and following it.

use reqwest::Method;
use tunefleet_shared::problem::Input;
use tunefleet_shared::wire::{
    Channel, Entry, InputName, JobId, JobStatus, JobSummary, Publishing, StoredTrial, StudyId, Submission,
    Submitted,
};

use crate::{Client, ClientError, TIMEOUT};

impl Client {
    pub async fn submit(&self, submission: &Submission) -> Result<Submitted, ClientError> {
        self.check_publishing(submission).await?;
        self.post("/jobs", submission, TIMEOUT).await
    }

    pub(crate) async fn check_publishing(&self, submission: &Submission) -> Result<(), ClientError> {
        if submission.publishing == Publishing::default() { Ok(()) } else { self.require_channels().await }
    }

    /// Submits those of a job's studies again that have no record.
    pub async fn retry(&self, job: JobId) -> Result<Submitted, ClientError> {
        self.post(&format!("/jobs/{job}/retry"), &(), TIMEOUT).await
    }

    /// Tells the coordinator which file each entry came from, for the dashboard. An older coordinator lacks the
    /// route, which is no error.
    pub async fn name_inputs(
        &self,
        entries: &[Entry],
        inputs: impl Iterator<Item = &Input>,
    ) -> Result<(), ClientError> {
        let name = |(entry, input): (&Entry, &Input)| InputName {
            problem: entry.problem,
            path: input.path.display().to_string(),
        };
        let names: Vec<_> = entries.iter().zip(inputs).map(name).collect();
        self.post("/inputs", &names, TIMEOUT)
            .await
            .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    pub async fn html_report(&self, job: JobId) -> Result<String, ClientError> {
        let route = format!("/jobs/{job}/report");
        Ok(self.send(Method::GET, &route, |request| request.timeout(5 * TIMEOUT)).await?.text().await?)
    }

    pub async fn job(&self, job: JobId) -> Result<JobStatus, ClientError> {
        self.get(&format!("/jobs/{job}")).await
    }

    /// The newest hundred, newest first.
    pub async fn jobs(&self) -> Result<Vec<JobSummary>, ClientError> {
        self.jobs_of(None).await
    }

    /// Like [`Client::jobs`], for one channel or for all.
    pub async fn jobs_of(&self, channel: Option<&Channel>) -> Result<Vec<JobSummary>, ClientError> {
        self.get(&format!("/jobs?{}", crate::channel_filter(channel))).await
    }

    pub async fn cancel(&self, job: JobId) -> Result<JobStatus, ClientError> {
        self.post(&format!("/jobs/{job}/cancel"), &(), TIMEOUT).await
    }

    /// The next page of a study's trials. The last page is empty.
    pub async fn trials(&self, study: StudyId, after: i64) -> Result<Vec<StoredTrial>, ClientError> {
        self.get(&format!("/studies/{study}/trials?after={after}")).await
    }
}
