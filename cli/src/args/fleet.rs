//! The options of the commands that run or use a fleet.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use strum::VariantNames;
use tunefleet_coordinator::Pool;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Channel, Role};
use tunefleet_tuner::connection::DEFAULT_ADDRESS;
use tunefleet_tuner::job::{FleetOptions, JobOptions};
use tunefleet_tuner::results::ResultsFile;

use super::{
    CacheArgs, ChannelArgs, CheckingArgs, ConnectionArgs, MeasuringArgs, PathArgs, ReplayArgs, SearchArgs,
    duration,
};

#[derive(Args)]
pub(crate) struct Serve {
    /// The address and port
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, env = "TUNEFLEET_LISTEN")]
    pub listen: String,
    /// A postgres:// URL [default: SQLite in the state folder]
    #[arg(long, value_name = "URL", env = "TUNEFLEET_DATABASE", hide_env_values = true)]
    pub database: Option<String>,
    /// A folder, or an s3://, gs:// or az:// URL [default: in the state folder]
    #[arg(long, value_name = "URL", env = "TUNEFLEET_STORE", hide_env_values = true)]
    pub store: Option<String>,
    /// The folder of the embedded database, the store and the first token [default: under ~/.local/state/tunefleet]
    #[arg(long, value_name = "DIR", env = "TUNEFLEET_STATE")]
    pub state: Option<PathBuf>,
    /// A PEM certificate chain; turns TLS on
    #[arg(long, value_name = "FILE", env = "TUNEFLEET_TLS_CERT")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", env = "TUNEFLEET_TLS_KEY")]
    pub tls_key: Option<PathBuf>,
    /// How long a silent worker keeps its shards
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration::parse, env = "TUNEFLEET_LEASE")]
    pub lease: Millis,
    /// How much of what workers compile is kept for other workers
    #[arg(long, value_name = "SIZE", default_value = "10GiB", env = "TUNEFLEET_SHARED_CACHE_SIZE")]
    pub shared_cache_size: ByteSize,
    /// Admit simulated devices
    #[arg(long, env = "TUNEFLEET_ALLOW_REPLAY", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_replay: bool,
    /// Let anyone download releases without a token
    #[arg(long, env = "TUNEFLEET_PUBLIC_WISDOM", value_parser = clap::builder::BoolishValueParser::new())]
    pub public_wisdom: bool,
    /// Print what each pool would ask of Slurm or Kubernetes, and exit
    #[arg(long)]
    pub dry_run: bool,
    /// Gets a POST for each release, regression and failed job
    #[arg(long, value_name = "URL", env = "TUNEFLEET_WEBHOOK", hide_env_values = true)]
    pub webhook: Option<String>,
    /// Where the workers of pools reach this coordinator [default: this host's name and the port]
    #[arg(long, value_name = "URL", env = "TUNEFLEET_ADVERTISE")]
    pub advertise: Option<String>,
    /// From the settings file.
    #[arg(skip)]
    pub pools: BTreeMap<String, Pool>,
}

#[derive(Args)]
pub(crate) struct Work {
    /// A device's position, the start of its UUID, or words of its name; repeatable [default: all visible]
    #[arg(long, value_name = "SELECTOR", env = "TUNEFLEET_DEVICE", value_delimiter = ',')]
    pub device: Vec<String>,
    /// Also run what executes on this machine's processor: C, C++, Fortran, OpenCL on the CPU, checkers and generators
    #[arg(long, env = "TUNEFLEET_ALLOW_HOST_CODE", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_host_code: bool,
    /// Also give compilers and kernels this environment variable; `NAME*` stands for all that start so, but for secrets
    #[arg(long, value_name = "NAME", env = "TUNEFLEET_PASS_ENV", value_delimiter = ',')]
    pub pass_env: Vec<String>,
    /// The most compilers to run at once [default: one for each core]
    #[arg(long, value_name = "N", env = "TUNEFLEET_COMPILERS")]
    pub compilers: Option<std::num::NonZero<usize>>,
    /// The folder of downloads and compiled kernels [default: under ~/.local/state/tunefleet]
    #[arg(long, value_name = "DIR", env = "TUNEFLEET_STATE")]
    pub state: Option<PathBuf>,
    /// How much of the downloads to keep
    #[arg(long, value_name = "SIZE", default_value = "20GiB", env = "TUNEFLEET_CACHE_SIZE")]
    pub cache_size: ByteSize,
    /// Keep downloads and compiled kernels in a temporary folder, and remove it at exit
    #[arg(long)]
    pub scratch: bool,
    /// Exit after this long without work
    #[arg(long, value_name = "TIME", value_parser = duration::parse, env = "TUNEFLEET_IDLE_EXIT")]
    pub idle_exit: Option<Millis>,
    /// Take no work that would outlast this, and exit before it is over
    #[arg(long, value_name = "TIME", value_parser = duration::parse, env = "TUNEFLEET_TIME_LIMIT")]
    pub time_limit: Option<Millis>,
    #[command(flatten)]
    pub compile_cache: CacheArgs,
    #[command(flatten)]
    pub replay: ReplayArgs,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Submit {
    #[command(flatten)]
    pub waiting: WaitArgs,
    /// What `status` and the dashboard call the job [default: its first key]
    #[arg(long)]
    pub name: Option<String>,
    /// Tune and report, and change no channel
    #[arg(long)]
    pub no_publish: bool,
    /// If a winner is this much slower than the channel's record, publish nothing; with --wait, exit with 1
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub fail_if_slower: Option<f64>,
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub connection: ChannelArgs,
}

#[derive(Args)]
pub(crate) struct WaitArgs {
    /// Follow the job to its end, and show the winners
    #[arg(long)]
    pub wait: bool,
    /// Wait at most this long, such as 30m, and then exit with 1; the job goes on
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    pub deadline: Option<Millis>,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    match number.filter(|percent| percent.is_finite() && *percent >= 0.0) {
        // Such a number may be meant as a share of 1.
        Some(percent) if percent > 0.0 && percent < 1.0 && !text.contains('%') => {
            Err(format!("write {percent}% or {}%, whichever is meant", (percent * 1e4).round() / 100.0))
        }
        Some(percent) => Ok(percent),
        None => Err("give a percentage, such as 5%".into()),
    }
}

#[derive(Args)]
pub(crate) struct JobArgs {
    /// Captures, TOML problem files or T1 files, or folders of them. Data files among them are skipped
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// Only device classes with these words in their name, such as A100; repeatable [default: all]
    #[arg(long, value_name = "NAME")]
    pub device: Vec<String>,
    /// Higher goes first; jobs of one priority take turns
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub priority: i32,
    /// Let an unverified winner replace a verified record
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub paths: PathArgs,
    #[command(flatten)]
    pub search: SearchArgs,
    #[command(flatten)]
    pub measuring: MeasuringArgs,
    #[command(flatten)]
    pub checking: CheckingArgs,
}

impl JobArgs {
    pub(crate) fn job_options(&self) -> JobOptions {
        JobOptions {
            force: self.force,
            ..self.search.job_options(&self.paths, &self.checking, &self.measuring)
        }
    }

    pub(crate) fn fleet_options(&self) -> FleetOptions {
        FleetOptions { device_names: self.device.clone(), priority: self.priority }
    }
}

#[derive(Args)]
pub(crate) struct Status {
    /// [default: the latest]
    pub job: Option<i64>,
    /// Follow the job to its end
    #[arg(long)]
    pub watch: bool,
    /// List the newest 100 jobs instead
    #[arg(long, conflicts_with_all = ["job", "watch"])]
    pub all: bool,
    /// Only this channel's jobs [default: those of all channels]
    #[arg(long, value_name = "NAME", env = "TUNEFLEET_CHANNEL")]
    pub channel: Option<Channel>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Cancel {
    pub job: i64,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Retry {
    pub job: i64,
    #[command(flatten)]
    pub waiting: WaitArgs,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Log {
    /// Only this channel's changes [default: all]
    #[arg(long, value_name = "NAME", env = "TUNEFLEET_CHANNEL")]
    pub channel: Option<Channel>,
    /// Show the 100 entries up to this one [default: the newest]
    #[arg(long, value_name = "N")]
    pub up_to: Option<i64>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Results {
    /// [default: the latest]
    pub job: Option<i64>,
    /// Write every trial to a .csv, .json, .t4.json or .cache.json file
    #[arg(short, long, visible_alias = "results", value_name = "FILE")]
    pub output: Option<ResultsFile>,
    /// Read a state folder that is not in use, instead of asking a server
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Report {
    /// [default: the latest]
    pub job: Option<i64>,
    /// The HTML file
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Read a state folder that is not in use, instead of asking a server
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Devices {
    /// List this machine's devices even if a server is set
    #[arg(long)]
    pub local: bool,
    /// Let a device finish its shards, and give it no more
    #[arg(long, value_name = "UUID", conflicts_with_all = ["local", "release"])]
    pub drain: Option<String>,
    /// Give a quarantined or drained device work again
    #[arg(long, value_name = "UUID", conflicts_with = "local")]
    pub release: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Token {
    #[command(subcommand)]
    pub action: TokenAction,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Subcommand)]
pub(crate) enum TokenAction {
    /// Print a new token. It cannot be shown again
    Create {
        /// What it is for [default: the role]
        name: Option<String>,
        #[arg(long, value_parser = PossibleValuesParser::new(Role::VARIANTS).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// It may change only this channel; repeatable. `ci/*` stands for all whose names start with ci/
        #[arg(long = "channel", value_name = "NAME", value_delimiter = ',')]
        channels: Vec<String>,
        /// The highest priority that it may submit with
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        max_priority: Option<i32>,
        /// Its last day in UTC, such as 2027-01-31, or how long it lasts, such as 90d
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token
    Revoke { id: i64 },
}

#[derive(Args)]
pub(crate) struct Pools {
    #[command(flatten)]
    pub connection: ConnectionArgs,
}
