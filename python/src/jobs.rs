//! Jobs that run on this machine or on a fleet, and the coordinator through which both are followed and driven.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use serde_json::{Value as Json, json};
use tunefleet_client::{Client, ClientError, persist};
use tunefleet_shared::wire::{JobId, Proposal, StudyId};
use tunefleet_tuner::inputs::Source;
use tunefleet_tuner::job::FleetOptions;
use tunefleet_tuner::results::json::study_trial;
use tunefleet_tuner::tune::Tuning;

use crate::requests::{Request, parse};
use crate::session::{Engine, locked};
use crate::{InputError, exception};

#[pyclass(frozen, module = "tunefleet._native")]
pub(crate) struct LocalTuning {
    /// It is out while it runs, and once it is closed.
    tuning: Mutex<Option<Tuning>>,
    client: Client,
    #[pyo3(get)]
    state_folder: PathBuf,
    /// The problems' files last as long as these do.
    _sources: Vec<Source>,
    engine: Arc<Engine>,
}

impl LocalTuning {
    pub(crate) fn new(engine: Arc<Engine>, tuning: Tuning, sources: Vec<Source>) -> Self {
        let client = tuning.client().clone();
        let state_folder = tuning.state_folder().to_owned();
        Self { tuning: Mutex::new(Some(tuning)), client, state_folder, _sources: sources, engine }
    }
}

#[pymethods]
impl LocalTuning {
    fn coordinator(&self) -> Coordinator {
        Coordinator { engine: self.engine.clone(), client: self.client.clone(), is_remote: false }
    }

    fn run(&self, py: Python<'_>) -> PyResult<String> {
        let mut tuning =
            locked(&self.tuning).take().ok_or_else(|| InputError::new_err("it has been closed"))?;
        let tuned = self.engine.block_on(py, async || tuning.run(&self.engine.stop).await);
        *locked(&self.tuning) = Some(tuning);
        let tuned = tuned?;
        tuned.error.map_or_else(
            || Ok(self.engine.describe(&tuned.studies).to_string()),
            |error| Err(exception(error)),
        )
    }

    /// Releases the state folder. Its coordinator answers no more.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(tuning) = locked(&self.tuning).take() else { return Ok(()) };
        self.engine.block_on(py, async || tuning.close().await.1)
    }
}

#[pyclass(frozen, module = "tunefleet._native")]
pub(crate) struct Coordinator {
    engine: Arc<Engine>,
    client: Client,
    is_remote: bool,
}

impl Coordinator {
    pub(crate) fn remote(engine: Arc<Engine>, client: Client) -> Self {
        Self { engine, client, is_remote: true }
    }

    /// A request to a remote coordinator outlasts an outage, unless the session is stopped.
    fn ask<T: Send, F: Future<Output = Result<T, ClientError>>>(
        &self,
        py: Python<'_>,
        request: impl Fn() -> F + Sync,
    ) -> PyResult<T> {
        self.engine.block_on(py, async || {
            if self.is_remote
                && let Some(answer) = self.engine.stop.run_until_cancelled(persist(&request)).await
            {
                return answer;
            }
            request().await
        })
    }
}

#[pymethods]
impl Coordinator {
    /// Returns the job's number, and the coordinator's warnings.
    fn submit(
        &self,
        py: Python<'_>,
        request: &str,
        priority: i32,
        publish: bool,
    ) -> PyResult<(i64, Vec<String>)> {
        let request: Request = parse(request)?;
        let sources = request.sources();
        let options = request.options.job();
        let fleet = FleetOptions { device_names: request.options.devices, priority };
        let submit = async {
            let mut submission = self.engine.tuner.upload(&self.client, &sources, &options, &fleet).await?;
            submission.publishing.no_publish = !publish;
            anyhow::Ok(self.client.submit(&submission).await?)
        };
        let submitted = self.engine.block_on(py, async || {
            self.engine
                .stop
                .run_until_cancelled(submit)
                .await
                .unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))
        })?;
        Ok((submitted.job.0, submitted.warnings))
    }

    fn follow(&self, py: Python<'_>, job: i64) -> PyResult<String> {
        let Engine { tuner, stop, .. } = &*self.engine;
        let status = self.engine.block_on(py, async || tuner.follow(&self.client, JobId(job), stop).await)?;
        Ok(self.engine.describe(&status.studies).to_string())
    }

    fn cancel(&self, py: Python<'_>, job: i64) -> PyResult<()> {
        self.engine.block_on(py, async || self.client.cancel(JobId(job)).await.map(drop))
    }

    /// The next page of a study's trials, each with its number.
    fn trials(&self, py: Python<'_>, study: i64, after: i64) -> PyResult<String> {
        let page = self.ask(py, || self.client.trials(StudyId(study), after))?;
        let news = self.engine.news();
        let status = news
            .studies
            .get(&StudyId(study))
            .ok_or_else(|| InputError::new_err(format!("there is no study {study}")))?;
        Ok(page
            .iter()
            .map(|stored| json!([stored.number, study_trial(status, &stored.trial)]))
            .collect::<Json>()
            .to_string())
    }

    fn parameters(&self, py: Python<'_>, study: i64) -> PyResult<String> {
        Ok(json!(self.ask(py, || self.client.parameters(StudyId(study)))?).to_string())
    }

    fn propose(&self, py: Python<'_>, study: i64, configs: &str) -> PyResult<String> {
        let proposal = Proposal { configs: parse(configs)? };
        Ok(json!(self.ask(py, || self.client.propose(StudyId(study), &proposal))?).to_string())
    }

    fn stop_search(&self, py: Python<'_>, study: i64) -> PyResult<()> {
        self.ask(py, || self.client.stop_search(StudyId(study)))
    }
}
