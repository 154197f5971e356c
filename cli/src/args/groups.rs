//! Options that several commands share.

use std::env;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use strum::VariantNames;
use tunefleet_shared::FileError;
use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::problem::{ArgumentRule, Checking};
use tunefleet_shared::recording::Recording;
use tunefleet_shared::trial::{MAX_SAMPLES, Millis, Protocol};
use tunefleet_shared::wire::{JobSettings, Search, StrategyName};
use tunefleet_worker::ReplayDevice;

use super::duration;
use crate::inputs::Reading;

/// `tune.py`'s default.
const DEFAULT_TIME: Millis = Millis(15.0 * 60e3);

#[derive(Args, Clone)]
#[command(next_help_heading = "Finding files")]
pub(crate) struct PathArgs {
    /// A folder of sources and headers; repeatable
    #[arg(short = 'I', long = "include", value_name = "DIR", value_parser = folder)]
    include_dirs: Vec<PathBuf>,
    /// The folder of the inputs' data files and sources
    #[arg(short, long, value_name = "DIR", value_parser = folder)]
    data_dir: Option<PathBuf>,
}

fn folder(text: &str) -> Result<PathBuf, String> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or_else(|| "there is no such folder".into())
}

impl PathArgs {
    pub(crate) fn reading(&self, checking: Checking, pins: &[String]) -> Reading {
        Reading { paths: self.search_paths(), checking, pins: pins.into(), space_is_enough: false }
    }

    fn search_paths(&self) -> SearchPaths {
        let launcher = env::var("KERNEL_LAUNCHER_INCLUDE").unwrap_or_default();
        let launcher = launcher.split([':', ',', ';']).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        SearchPaths {
            data_dir: self.data_dir.clone(),
            include_dirs: self.include_dirs.iter().cloned().chain(launcher).collect(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Searching")]
pub(crate) struct SearchArgs {
    /// How to choose configurations
    #[arg(short, long, default_value = "auto")]
    #[arg(value_parser = PossibleValuesParser::new(StrategyName::VARIANTS).try_map(|name| name.parse::<StrategyName>()))]
    strategy: StrategyName,
    /// Device time for each problem and device class: seconds, mm:ss or hh:mm:ss
    /// [default: 15:00, or none with --max-evals or --strategy exhaustive]
    #[arg(short, long, value_parser = duration::parse)]
    time: Option<Millis>,
    /// The most configurations for each problem and device class
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_evals: Option<u64>,
    /// Seeds the strategy
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Measure again what is already stored
    #[arg(long)]
    remeasure: bool,
    /// Keep these parameters at these values, and tune the others
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub pin: Vec<String>,
}

impl SearchArgs {
    pub(crate) fn settings(&self, measuring: &MeasuringArgs) -> JobSettings {
        let Self { strategy, time, max_evals, seed, remeasure, .. } = *self;
        let unbounded = max_evals.is_none() && strategy != StrategyName::Exhaustive;
        let search =
            Search { strategy, seed, max_evals, time_ms: time.or(unbounded.then_some(DEFAULT_TIME)) };
        JobSettings { search, protocol: measuring.protocol(), remeasure }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub(crate) struct MeasuringArgs {
    /// Timed launches for each configuration [default: 7, fewer for slow kernels]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SAMPLES)))]
    iterations: Option<u32>,
    /// The limit for one launch
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    timeout: Millis,
}

impl MeasuringArgs {
    pub(crate) fn protocol(&self) -> Protocol {
        Protocol { iterations: self.iterations, timeout_ms: self.timeout }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Checking")]
pub(crate) struct CheckingArgs {
    /// Do not compare outputs; winners are marked unverified
    #[arg(long)]
    no_verify: bool,
    /// Absolute tolerance [default: rtol times the typical size of the output]
    #[arg(long, visible_alias = "tolerance", value_name = "X", value_parser = Checking::parse_tolerance)]
    atol: Option<f64>,
    /// Relative tolerance of floating-point arrays [default: by element type]
    #[arg(long, value_name = "X", value_parser = Checking::parse_tolerance)]
    rtol: Option<f64>,
    /// A rule for argument N, counted from 0: `2,skip` or `KEY:2,atol=X,rtol=X,type=T`; repeatable
    #[arg(long = "arg", value_name = "[KEY:]N,RULE")]
    arguments: Vec<ArgumentRule>,
}

impl CheckingArgs {
    pub(crate) fn checking(&self) -> Checking {
        Checking {
            disabled: self.no_verify,
            atol: self.atol,
            rtol: self.rtol,
            arguments: self.arguments.clone(),
        }
    }
}

#[derive(Args, Clone)]
pub(crate) struct ReplayArgs {
    /// Use a simulated device that answers from a CSV or Kernel Tuner cache file; repeatable
    #[arg(long, value_name = "[DEVICE=]FILE")]
    replay: Vec<String>,
    /// Make each simulated trial take this long
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    replay_delay: Option<Millis>,
}

impl ReplayArgs {
    pub(crate) fn devices(&self) -> Result<Vec<ReplayDevice>, FileError> {
        let read = |text: &String| match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((device, file)) => Ok((Some(device.to_owned()), Recording::read(file.as_ref())?)),
            None => Ok((None, Recording::read(text.as_ref())?)),
        };
        let mut devices = ReplayDevice::group(self.replay.iter().map(read).collect::<Result<_, _>>()?);
        devices
            .iter_mut()
            .for_each(|device| device.delay = self.replay_delay.unwrap_or_default().to_duration());
        Ok(devices)
    }
}
