//! One use of the library, with its own threads, compilers and events.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use serde_json::{Value as Json, json};
use tokio::runtime::Runtime;
use tunefleet_shared::problem::Language;
use tunefleet_shared::wire::{JobId, JobStatus, StudyId, StudyStatus};
use tunefleet_tuner::connection::Connection;
use tunefleet_tuner::results::JobStore;
use tunefleet_tuner::results::json::{study_trial, trial};
use tunefleet_tuner::tune::TuneOptions;
use tunefleet_tuner::verify::VerifyOptions;
use tunefleet_tuner::wisdom::WisdomSource;
use tunefleet_tuner::{CancellationToken, Event, Tuner};

use crate::jobs::{Coordinator, LocalTuning};
use crate::requests::{Address, Request, parse};
use crate::wisdom::{Kernel, Wisdom};
use crate::{InputError, child_program, documents, exception};

/// What the library has reported.
#[derive(Default)]
pub(crate) struct News {
    /// Each with its kind, since Python last asked.
    messages: Vec<(&'static str, String)>,
    /// The latest progress, unless Python has seen it.
    status: Option<JobStatus>,
    /// The studies that Python has been told of.
    pub studies: HashMap<StudyId, StudyStatus>,
}

/// What a session shares with the objects that come from it.
pub(crate) struct Engine {
    pub tuner: Tuner,
    pub stop: CancellationToken,
    news: Arc<Mutex<News>>,
    /// It is taken only when the engine is dropped.
    runtime: Option<Runtime>,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// Does the work on this thread, while other Python threads run.
    pub(crate) fn block_on<T: Send, E: Into<anyhow::Error> + Send>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce() -> Result<T, E> + Send,
    ) -> PyResult<T> {
        let runtime = self.runtime.as_ref().expect("the runtime lasts as long as its engine");
        py.detach(|| runtime.block_on(work())).map_err(exception)
    }

    pub(crate) fn news(&self) -> MutexGuard<'_, News> {
        locked(&self.news)
    }

    /// Describes studies, and remembers them for their trials.
    pub(crate) fn describe(&self, studies: &[StudyStatus]) -> Json {
        self.news().studies.extend(studies.iter().map(|study| (study.id, study.clone())));
        studies.iter().map(documents::study).collect()
    }
}

impl Drop for Engine {
    /// Python must not wait for a compiler that nobody needs any more.
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[pyclass(frozen, module = "tunefleet._native")]
pub(crate) struct Session(Arc<Engine>);

#[pymethods]
impl Session {
    #[new]
    fn new(child_command: Vec<OsString>) -> PyResult<Self> {
        let runtime = Runtime::new()?;
        let news = Arc::<Mutex<News>>::default();
        let reported = news.clone();
        let on_event = move |event: Event<'_>| match event {
            Event::Note(text) => locked(&reported).messages.push(("note", text)),
            Event::Warning(text) | Event::Error(text) => locked(&reported).messages.push(("warning", text)),
            Event::Progress(status) => locked(&reported).status = Some(status.clone()),
            Event::EndOfProgress => {}
        };
        let tuner = Tuner::new(child_program(child_command), on_event);
        Ok(Self(Arc::new(Engine { tuner, stop: CancellationToken::new(), news, runtime: Some(runtime) })))
    }

    /// The messages since the last call, and the studies if there is newer progress.
    fn take_news(&self) -> String {
        let mut news = self.0.news();
        let studies = news.status.take().map(|status| {
            let described =
                status.studies.iter().map(|study| documents::running_study(study, &status.settings.search));
            let described: Json = described.collect();
            news.studies.extend(status.studies.into_iter().map(|study| (study.id, study)));
            described
        });
        json!({"messages": std::mem::take(&mut news.messages), "studies": studies}).to_string()
    }

    /// Has the running call end soon, with what it has.
    fn stop(&self) {
        self.0.stop.cancel();
    }

    fn expect_cuda(&self, py: Python<'_>) -> PyResult<()> {
        self.0.block_on(py, async || {
            self.0.tuner.expect(Language::Cuda);
            anyhow::Ok(())
        })
    }

    fn devices(&self, py: Python<'_>) -> PyResult<String> {
        let devices = self.0.block_on(py, async || anyhow::Ok(self.0.tuner.local_devices().await))?;
        let described = devices.iter().map(
            |device| json!({"name": device.class.name, "backend": device.class.backend, "uuid": device.uuid}),
        );
        Ok(described.collect::<Json>().to_string())
    }

    fn prepare_tuning(
        &self,
        py: Python<'_>,
        request: &str,
        wisdom: PathBuf,
        state: Option<PathBuf>,
        recordings: Vec<PathBuf>,
    ) -> PyResult<LocalTuning> {
        let request: Request = parse(request)?;
        let sources = request.sources();
        let mut options = TuneOptions {
            job: request.options.job(),
            state,
            devices: request.options.devices,
            ..TuneOptions::new(wisdom)
        };
        options.replay.recordings = recordings.into_iter().map(|path| (None, path)).collect();
        let tuning = self.0.block_on(py, async || self.0.tuner.prepare_tuning(&sources, &options).await)?;
        let tuning = tuning.ok_or_else(|| InputError::new_err("there is nothing to tune"))?;
        Ok(LocalTuning::new(self.0.clone(), tuning, sources))
    }

    fn verify(&self, py: Python<'_>, request: &str) -> PyResult<String> {
        let request: Request = parse(request)?;
        let sources = request.sources();
        let given = request.options;
        let options = VerifyOptions {
            reading: given.reading(),
            max_evals: given.max_evals,
            protocol: given.protocol(),
            devices: given.devices,
        };
        let Engine { tuner, stop, .. } = &*self.0;
        let verified = self
            .0
            .block_on(py, async || tuner.prepare_verification(&sources, &options).await?.run(stop).await)?;
        let described = verified.studies.iter().map(|own| {
            json!({
                "study": documents::study(&own.study),
                "checked": own.study.tally.trials(),
                "passes": own.passes(),
                "failures": Vec::from_iter(own.failures.iter().map(|failure| study_trial(&own.study, failure))),
            })
        });
        Ok(described.collect::<Json>().to_string())
    }

    /// `config` is written as `NAME=VALUE,...`. The arrays that the kernel may change go into the folder `save`.
    fn run(&self, py: Python<'_>, request: &str, config: String, save: PathBuf) -> PyResult<String> {
        let (source, options) = parse::<Request>(request)?.for_one_run(config, save);
        let Engine { tuner, stop, .. } = &*self.0;
        let ran = self.0.block_on(py, async || {
            stop.run_until_cancelled(tuner.run(&source, &options)).await.transpose()
        })?;
        Ok(json!(ran.map(|ran| trial(&ran.problem.space.names(), &ran.trial, ran.metrics()))).to_string())
    }

    /// Like `run` for the default configuration, with no check and no timing.
    fn launch_once(&self, py: Python<'_>, request: &str, save: PathBuf) -> PyResult<()> {
        let (source, options) = parse::<Request>(request)?.for_one_run(String::new(), save);
        let Engine { tuner, stop, .. } = &*self.0;
        self.0.block_on(py, async || {
            stop.run_until_cancelled(tuner.launch_once(&source, &options)).await.unwrap_or(Ok(()))
        })
    }

    fn connect(&self, address: &str) -> PyResult<Coordinator> {
        let client = Connection::from(parse::<Address>(address)?).client().map_err(exception)?;
        Ok(Coordinator::remote(self.0.clone(), client))
    }

    /// Writes the HTML report of a job in a state folder or, without one, at an address.
    fn write_report(
        &self,
        py: Python<'_>,
        job: i64,
        state: Option<PathBuf>,
        address: &str,
        path: PathBuf,
    ) -> PyResult<()> {
        let store = state.map_or(JobStore::Server(parse::<Address>(address)?.into()), JobStore::Folder);
        self.0.block_on(py, async || store.write_report(Some(JobId(job)), &path).await.map(drop))
    }

    /// Reads a folder or, without one, a release at an address.
    fn load_wisdom(
        &self,
        py: Python<'_>,
        folder: Option<PathBuf>,
        address: &str,
        release: &str,
    ) -> PyResult<Wisdom> {
        let release = release.parse().map_err(|error| InputError::new_err(format!("{error}")))?;
        let source = folder.map_or(WisdomSource::Release(None, release), WisdomSource::Path);
        let connection = parse::<Address>(address)?.into();
        self.0.block_on(py, async || self.0.tuner.load_wisdom(&source, &connection).await).map(Wisdom)
    }

    fn open_kernel(&self, py: Python<'_>, request: &str, device: &str) -> PyResult<Kernel> {
        let source = parse::<Request>(request)?.sources().remove(0);
        let kernel = self.0.block_on(py, async || self.0.tuner.open_kernel(&source, device).await)?;
        Ok(Kernel { kernel, engine: self.0.clone() })
    }
}
