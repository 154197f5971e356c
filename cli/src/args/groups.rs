//! Options that several commands share.

use std::env;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use strum::VariantNames;
use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::problem::{ArgumentRule, Checking};
use tunefleet_shared::trial::{MAX_SAMPLES, Millis, Protocol};
use tunefleet_shared::wire::{Search, StrategyName};
use tunefleet_tuner::inputs::{Goal, ReadOptions, ReplayOptions};
use tunefleet_tuner::job::JobOptions;

use super::duration;

#[derive(Args, Clone)]
pub(crate) struct PathArgs {
    #[command(flatten)]
    search: FolderArgs,
    /// Compare each output that has no reference with that of the default configuration
    #[arg(long, value_name = "default", value_parser = ["default"], hide_possible_values = true, help_heading = "Checking")]
    reference: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Finding files")]
pub(crate) struct FolderArgs {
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
    pub(crate) fn read_options(&self, checking: Checking, pins: &[String]) -> ReadOptions {
        ReadOptions {
            paths: self.search.paths(),
            default_is_reference: self.reference.is_some(),
            checking,
            pins: pins.into(),
            ..ReadOptions::default()
        }
    }
}

impl FolderArgs {
    pub(crate) fn paths(&self) -> SearchPaths {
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
    /// [default: 15:00, or none with --max-evals, --fraction, --until-all or --strategy exhaustive]
    #[arg(short, long, value_parser = duration::parse)]
    time: Option<Millis>,
    /// The most configurations for each problem and device class
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_evals: Option<u64>,
    /// The share of each space to measure at most, from 0 to 1
    #[arg(long, value_name = "X", value_parser = share)]
    fraction: Option<f64>,
    /// Of each key's sizes, tune only this many: those that stand best for all. A selector serves the rest
    #[arg(long, value_name = "N")]
    max_sizes: Option<NonZero<usize>>,
    /// Stop once a configuration is this fast, such as 0.5ms
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    target: Option<Millis>,
    /// Stop after this many trials without a gain of 0.5%
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    patience: Option<u64>,
    /// Stop when all of the given limits are reached, and not at the first
    #[arg(long)]
    until_all: bool,
    /// Results from elsewhere that steer the search: a wisdom file, or any file that --replay takes; repeatable
    #[arg(long, value_name = "FILE")]
    prior: Vec<PathBuf>,
    /// Do not let other devices and sizes steer the search, and do not measure their winners afterwards
    #[arg(long)]
    no_transfer: bool,
    /// Seeds the strategy
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Measure again what is already stored
    #[arg(long)]
    remeasure: bool,
    /// Pass over a winner in which compute-sanitizer, or AddressSanitizer and UBSan for host code, find an error
    #[arg(long)]
    sanitize: bool,
    /// Read a hardware counter as a metric, such as dram__bytes_read.sum; repeatable (CUDA)
    #[arg(long = "counter", value_name = "[NAME=]COUNTER", help_heading = "Profiling")]
    counters: Vec<String>,
    /// Read the counters only in the finals, and not for every trial
    #[arg(long, help_heading = "Profiling")]
    count_only_finalists: bool,
    /// Say what bounds each winner, and compare its use of the GPU with the default's (CUDA)
    #[arg(long, help_heading = "Profiling")]
    profile: bool,
    /// Keep these parameters at these values, and tune the others
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub pin: Vec<String>,
    /// What the winner has least of: time, energy, or a metric of the problem [default: time]
    #[arg(long, visible_alias = "objective", value_name = "NAME", conflicts_with = "maximize")]
    minimize: Option<String>,
    /// A metric of the problem that the winner has most of
    #[arg(long, value_name = "NAME")]
    maximize: Option<String>,
}

fn share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or_else(|| "give a number above 0, up to 1".into())
}

impl SearchArgs {
    pub(crate) fn job_options(
        &self,
        paths: &PathArgs,
        checking: &CheckingArgs,
        measuring: &MeasuringArgs,
    ) -> JobOptions {
        let minimize = self.minimize.clone().map(|name| Goal { name, maximize: false });
        let maximize = self.maximize.clone().map(|name| Goal { name, maximize: true });
        let search = Search {
            strategy: self.strategy,
            seed: self.seed,
            max_evals: self.max_evals,
            time_ms: self.time,
            fraction: self.fraction,
            target_ms: self.target,
            patience: self.patience,
            until_all: self.until_all,
            no_transfer: self.no_transfer,
            searcher_timeout_ms: None,
        };
        JobOptions {
            reading: ReadOptions {
                goal: minimize.or(maximize),
                counters: self.counters.clone(),
                ..paths.read_options(checking.checking(), &self.pin)
            },
            search,
            protocol: measuring.protocol(),
            remeasure: self.remeasure,
            sanitize: self.sanitize,
            force: false,
            counts_only_finalists: self.count_only_finalists,
            profile: self.profile,
            priors: self.prior.clone(),
            max_sizes: self.max_sizes,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub(crate) struct MeasuringArgs {
    /// Timed launches for each configuration [default: as many as it takes to tell]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SAMPLES)))]
    iterations: Option<u32>,
    /// The limit for one launch. Without --iterations it falls to 100 times the best, but not below 2 s
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    timeout: Millis,
    /// Start each launch with a cold L2 cache (CUDA)
    #[arg(long)]
    flush_l2: bool,
    /// Also measure the energy of a launch, which takes about half a second for each configuration (CUDA)
    #[arg(long)]
    energy: bool,
}

impl MeasuringArgs {
    pub(crate) fn protocol(&self) -> Protocol {
        Protocol {
            iterations: self.iterations,
            timeout_ms: self.timeout,
            flush_l2: self.flush_l2,
            energy: self.energy,
        }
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
    /// A rule for argument N, counted from 0: `2,skip`, `2,scratch` or `KEY:2,atol=X,rtol=X,type=T`; repeatable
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
    /// Use a simulated device that answers from recorded results: CSV, T4, or those of Kernel Tuner or KTT; repeatable
    #[arg(long, value_name = "[DEVICE=]FILE")]
    replay: Vec<String>,
    /// Make each simulated trial take this long
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    replay_delay: Option<Millis>,
    /// Give each simulated sample noise of this many percent
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    replay_noise: Option<f64>,
    /// Make the simulated devices this many percent slower than their recordings
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    replay_slowdown: Option<f64>,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok().filter(|number| (0.0..=1000.0).contains(number));
    number.map(|number: f64| number / 100.0).ok_or_else(|| "give a number from 0 to 1000".into())
}

impl ReplayArgs {
    pub(crate) fn options(&self) -> ReplayOptions {
        // A file's own name may hold an equals sign.
        let device_and_file = |text: &String| match text.split_once('=').filter(|_| !Path::new(text).exists())
        {
            Some((device, file)) => (Some(device.to_owned()), file.into()),
            None => (None, text.into()),
        };
        ReplayOptions {
            recordings: self.replay.iter().map(device_and_file).collect(),
            delay: self.replay_delay.unwrap_or_default().to_duration(),
            noise: self.replay_noise.unwrap_or(0.0),
            slowdown: self.replay_slowdown.unwrap_or(0.0),
        }
    }
}

#[derive(Args)]
pub(crate) struct CacheArgs {
    /// How much of the compiled CUDA kernels to keep in the state folder
    #[arg(long, value_name = "SIZE", default_value = "2GiB", env = "TUNEFLEET_COMPILE_CACHE_SIZE")]
    compile_cache_size: bytesize::ByteSize,
}

impl CacheArgs {
    pub(crate) fn bytes(&self) -> u64 {
        self.compile_cache_size.as_u64()
    }
}
