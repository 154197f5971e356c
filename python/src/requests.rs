//! What the Python package asks for, and the library's options for it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::PyResult;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use tunefleet_shared::trial::{Millis, Protocol};
use tunefleet_shared::wire::{Channel, Search, StrategyName};
use tunefleet_tuner::connection::Connection;
use tunefleet_tuner::inputs::{Goal, ProblemBuilder, ReadOptions, Source};
use tunefleet_tuner::job::{DEFAULT_PROTOCOL, JobOptions};
use tunefleet_tuner::run::RunOptions;

use crate::InputError;

/// Goes through a parsed document, so that an error has no position in a text that the user never saw.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text)
        .and_then(serde_json::from_value)
        .map_err(|error| InputError::new_err(error.to_string()))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Problem {
    File(PathBuf),
    /// A problem file's settings, and its sources by their names. Its arrays are files that the package has written.
    Memory {
        key: String,
        settings: Map<String, Json>,
        texts: BTreeMap<String, String>,
    },
}

impl Problem {
    pub(crate) fn source(&self) -> Source {
        match self {
            Self::File(path) => Source::File(path.clone()),
            Self::Memory { key, settings, texts } => {
                let builder = texts
                    .iter()
                    .fold(ProblemBuilder::new(key), |builder, (name, text)| builder.header(name, text));
                settings
                    .iter()
                    .fold(builder, |builder, (name, value)| builder.setting(&[name], value.clone()))
                    .into()
            }
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Request {
    problems: Vec<Problem>,
    pub options: Options,
}

impl Request {
    pub(crate) fn sources(&self) -> Vec<Source> {
        self.problems.iter().map(Problem::source).collect()
    }

    /// The package sends exactly one problem with such a request.
    pub(crate) fn for_one_run(self, config: String, save: PathBuf) -> (Source, RunOptions) {
        let given = self.options;
        let options = RunOptions {
            reading: given.reading(),
            config,
            size: None,
            protocol: given.protocol(),
            devices: given.devices,
            save: Some(save),
        };
        (self.problems[0].source(), options)
    }
}

/// The package documents these. Its times are in seconds.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    strategy: StrategyName,
    pub max_evals: Option<u64>,
    fraction: Option<f64>,
    time: Option<f64>,
    patience: Option<u64>,
    seed: u64,
    searcher_timeout: Option<f64>,
    iterations: Option<u32>,
    timeout: Option<f64>,
    flush_l2: bool,
    energy: bool,
    objective: Option<String>,
    maximize: bool,
    remeasure: bool,
    sanitize: bool,
    counters: Vec<String>,
    count_only_finalists: bool,
    profile: bool,
    priors: Vec<PathBuf>,
    default_is_reference: bool,
    checker_socket: Option<PathBuf>,
    pub devices: Vec<String>,
}

fn millis(seconds: f64) -> Millis {
    Millis(1e3 * seconds)
}

impl Options {
    pub(crate) fn reading(&self) -> ReadOptions {
        let name = self.objective.clone().or(self.maximize.then(|| "time".into()));
        ReadOptions {
            goal: name.map(|name| Goal { name, maximize: self.maximize }),
            counters: self.counters.clone(),
            default_is_reference: self.default_is_reference,
            checker_socket: self.checker_socket.clone(),
            ..ReadOptions::default()
        }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        Protocol {
            iterations: self.iterations,
            timeout_ms: self.timeout.map_or(DEFAULT_PROTOCOL.timeout_ms, millis),
            flush_l2: self.flush_l2,
            energy: self.energy,
        }
    }

    pub(crate) fn job(&self) -> JobOptions {
        let search = Search {
            strategy: self.strategy,
            seed: self.seed,
            max_evals: self.max_evals,
            time_ms: self.time.map(millis),
            fraction: self.fraction,
            patience: self.patience,
            searcher_timeout_ms: self.searcher_timeout.map(millis),
            ..Search::default()
        };
        JobOptions {
            reading: self.reading(),
            search,
            protocol: self.protocol(),
            remeasure: self.remeasure,
            sanitize: self.sanitize,
            counts_only_finalists: self.count_only_finalists,
            profile: self.profile,
            priors: self.priors.clone(),
            ..JobOptions::default()
        }
    }
}

/// How to reach a coordinator.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    server: Option<String>,
    token_file: Option<PathBuf>,
    ca_cert: Option<PathBuf>,
    pinned_cert: Option<PathBuf>,
    channel: Option<Channel>,
}

impl From<Address> for Connection {
    fn from(Address { server, token_file, ca_cert, pinned_cert, channel }: Address) -> Self {
        Self { server, token_file, ca_cert, pinned_cert, channel: channel.unwrap_or_default() }
    }
}
