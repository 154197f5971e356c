//! The routes for a searcher of the user's own.

use tunefleet_shared::wire::{Proposal, Proposed, StudyId, StudyParameter};

use crate::{Client, ClientError, TIMEOUT};

impl Client {
    pub async fn parameters(&self, study: StudyId) -> Result<Vec<StudyParameter>, ClientError> {
        self.get(&format!("/studies/{study}/parameters")).await
    }

    pub async fn propose(&self, study: StudyId, proposal: &Proposal) -> Result<Proposed, ClientError> {
        self.post(&format!("/studies/{study}/proposals"), proposal, TIMEOUT).await
    }

    pub async fn stop_search(&self, study: StudyId) -> Result<(), ClientError> {
        self.post(&format!("/studies/{study}/stop"), &(), TIMEOUT).await
    }
}
