//! The routes for people: submitting a job and following it.

use tunefleet_shared::wire::{JobId, JobStatus, JobSummary, StoredTrial, StudyId, Submission, Submitted};

use crate::{Client, ClientError, TIMEOUT};

impl Client {
    pub async fn submit(&self, submission: &Submission) -> Result<Submitted, ClientError> {
        self.post("/jobs", submission, TIMEOUT).await
    }

    pub async fn job(&self, job: JobId) -> Result<JobStatus, ClientError> {
        self.get(&format!("/jobs/{job}")).await
    }

    /// The newest hundred, newest first.
    pub async fn jobs(&self) -> Result<Vec<JobSummary>, ClientError> {
        self.get("/jobs").await
    }

    pub async fn cancel(&self, job: JobId) -> Result<JobStatus, ClientError> {
        self.post(&format!("/jobs/{job}/cancel"), &(), TIMEOUT).await
    }

    /// The next page of a study's trials. The last page is empty.
    pub async fn trials(&self, study: StudyId, after: i64) -> Result<Vec<StoredTrial>, ClientError> {
        self.get(&format!("/studies/{study}/trials?after={after}")).await
    }
}
