//! The command line.

mod connection;
mod fleet;
mod groups;
#[cfg(test)]
mod reference;
mod settings;
mod slurm;
mod usage;
pub(crate) mod wisdom;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tunefleet_shared::duration;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_tuner::inputs::Source;
use tunefleet_tuner::results::ResultsFile;
use tunefleet_tuner::{CHILD_COMMAND, tune};

pub(crate) use self::connection::{ChannelArgs, ConnectionArgs};
pub(crate) use self::fleet::{
    Cancel, Devices, JobArgs, Log, Pools, Report, Results, Retry, Serve, Status, Submit, Token, TokenAction,
    WaitArgs, Work,
};
pub(crate) use self::groups::{
    CacheArgs, CheckingArgs, FolderArgs, MeasuringArgs, PathArgs, ReplayArgs, SearchArgs,
};
pub(crate) use self::settings::parse;
pub(crate) use self::slurm::Slurm;
pub(crate) use self::usage::command;

pub(crate) fn sources(paths: &[PathBuf]) -> Vec<Source> {
    paths.iter().cloned().map(Source::File).collect()
}

/// Finds the fastest correct configuration of GPU kernels, and writes the winners to wisdom files.
#[derive(Parser)]
#[command(name = "tunefleet", version, max_term_width = 110, args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// A TOML file of defaults for these options
    #[arg(long, global = true, value_name = "FILE", env = "TUNEFLEET_SETTINGS")]
    settings: Option<PathBuf>,
    /// How to write the log
    #[arg(long, global = true, value_enum, default_value_t = LogFormat::Text, env = "TUNEFLEET_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a problem file and a kernel to start from
    Init(Init),
    /// Read and validate problems, count their spaces and compile their defaults; needs no GPU
    Check(Check),
    /// Check whether this machine can tune, and say what to do where it cannot
    Doctor(Doctor),
    /// Tune on this machine and merge the winners into a folder of wisdom files
    Tune(Box<Tune>),
    /// Build, check and time one configuration, with its full log
    Run(Run),
    /// Check every configuration against the reference, as a test suite; fails if one is wrong
    Verify(Verify),
    /// Tune on a Slurm cluster from its login node, and merge the winners into a folder of wisdom files
    Slurm(Box<Slurm>),
    /// Run a coordinator
    Serve(Box<Serve>),
    /// Offer this machine's devices to a coordinator
    Work(Work),
    /// Have a fleet tune problems
    Submit(Box<Submit>),
    /// Show how far a job is, and why it waits
    Status(Status),
    /// Stop a job
    Cancel(Cancel),
    /// Tune again what has failed in a job, as a new job
    Retry(Retry),
    /// Show who has changed what
    Log(Log),
    /// Show a job's winners, or write its trials to a file
    Results(Results),
    /// Write a job's results as one HTML file
    Report(Report),
    /// List the fleet's devices or, without a server, this machine's
    Devices(Devices),
    /// List the pools that the coordinator gets workers from
    Pools(Pools),
    /// Download a release of wisdom
    Pull(wisdom::Pull),
    /// Explain, compare, merge, promote, tag and roll back wisdom
    Wisdom(wisdom::Wisdom),
    /// Keep problems tuned as devices, drivers and time move on
    Schedule(wisdom::Schedule),
    /// Create, list and revoke tokens
    Token(Token),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Man {
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    #[command(name = CHILD_COMMAND, hide = true)]
    Child { role: String },
}

#[derive(Args)]
pub(crate) struct Check {
    /// Captures, TOML problem files or T1 files. Data files and folders among them are skipped
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// Only read and count
    #[arg(long)]
    pub no_compile: bool,
    /// Compile every configuration, and not only the default
    #[arg(long, conflicts_with = "no_compile")]
    pub compile_all: bool,
    /// Check for these architectures, such as gfx90a or sm_80, in place of this machine's devices
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub architecture: Vec<String>,
    /// Use and fill the compile cache in this state folder
    #[arg(long, value_name = "DIR")]
    pub cache_in: Option<PathBuf>,
    /// Also use and fill the coordinator's compile cache; needs a token with the role `work`
    #[arg(long, requires = "cache_in")]
    pub share: bool,
    #[command(flatten)]
    pub cache: CacheArgs,
    #[command(flatten)]
    pub connection: ConnectionArgs,
    /// Keep these parameters at these values
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub pin: Vec<String>,
    #[command(flatten)]
    pub paths: PathArgs,
}

#[derive(Args)]
pub(crate) struct Doctor {
    /// The state folder to check [default: the one of `tune`]
    #[arg(long, value_name = "DIR", env = "TUNEFLEET_STATE")]
    pub state: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub(crate) struct Tune {
    /// Captures, TOML problem files or T1 files. Data files and folders among them are skipped
    #[arg(value_name = "INPUT", required_unless_present = "replay")]
    pub inputs: Vec<PathBuf>,
    /// The folder of wisdom files
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    pub output: PathBuf,
    /// What to do where the folder has a record for the device and size already
    #[arg(short, long, value_enum, default_value_t = Conflict::Combine, overrides_with_all = ["combine", "force"])]
    conflict: Conflict,
    /// Short for --conflict combine
    #[arg(short = 'a', long, overrides_with = "force")]
    combine: bool,
    /// Short for --conflict overwrite
    #[arg(short, long)]
    force: bool,
    /// Write every trial to a .csv, .json, .t4.json or .cache.json file
    #[arg(long, value_name = "FILE")]
    pub results: Option<ResultsFile>,
    /// Say where the time went
    #[arg(long)]
    pub timings: bool,
    /// Serve the dashboard on loopback, until Ctrl-C [default: on any free port]
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "0")]
    pub dashboard: Option<u16>,
    #[command(flatten)]
    pub cache: CacheArgs,
    /// The folder of stored trials and compiled kernels [default: under ~/.local/state/tunefleet]
    #[arg(long, value_name = "DIR", env = "TUNEFLEET_STATE")]
    pub state: Option<PathBuf>,
    /// A device's position, the start of its UUID, or words of its name; repeatable [default: all that suit]
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub device: Vec<String>,
    #[command(flatten)]
    pub replay: ReplayArgs,
    #[command(flatten)]
    pub paths: PathArgs,
    #[command(flatten)]
    pub search: SearchArgs,
    #[command(flatten)]
    pub measuring: MeasuringArgs,
    #[command(flatten)]
    pub checking: CheckingArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Conflict {
    /// Tune, and let the existing record compete in the finals
    Combine,
    /// Tune, and replace the existing record unseen
    Overwrite,
    /// Skip the capture
    Ignore,
}

impl Tune {
    pub(crate) fn conflict(&self) -> tune::Conflict {
        match self.conflict {
            _ if self.force => tune::Conflict::Overwrite,
            _ if self.combine => tune::Conflict::Combine,
            Conflict::Combine => tune::Conflict::Combine,
            Conflict::Overwrite => tune::Conflict::Overwrite,
            Conflict::Ignore => tune::Conflict::Ignore,
        }
    }
}

#[derive(Args)]
pub(crate) struct Run {
    /// A capture, a TOML problem file or a T1 file
    pub input: PathBuf,
    /// Parameters that are left out take their defaults
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub config: Vec<String>,
    /// Which of the file's sizes, such as 512x512 [default: the first]
    #[arg(long)]
    pub size: Option<ProblemSize>,
    /// Write the arrays that the kernel may change to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Only print the flags and the full source; needs no device
    #[arg(long, conflicts_with = "save")]
    pub show_source: bool,
    /// A device's position, the start of its UUID, or words of its name [default: the first that suits]
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub device: Vec<String>,
    #[command(flatten)]
    pub paths: PathArgs,
    #[command(flatten)]
    pub measuring: MeasuringArgs,
    #[command(flatten)]
    pub checking: CheckingArgs,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// Captures, TOML problem files or T1 files
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// Check only a random sample of this many configurations
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_evals: Option<u64>,
    /// Keep these parameters at these values
    #[arg(long, value_name = "NAME=VALUE,...")]
    pub pin: Vec<String>,
    /// A device's position, the start of its UUID, or words of its name; repeatable [default: all that suit]
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub device: Vec<String>,
    #[command(flatten)]
    pub paths: PathArgs,
    #[command(flatten)]
    pub measuring: MeasuringArgs,
    #[command(flatten)]
    pub checking: CheckingArgs,
}

#[derive(Args)]
pub(crate) struct Init {
    /// The folder to write to
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// The language of the kernel
    #[arg(long, value_enum, ignore_case = true, default_value_t = StarterLanguage::Cuda)]
    pub language: StarterLanguage,
    /// Write the problem file of this T1 file or capture, and not an example
    #[arg(long, value_name = "FILE", conflicts_with = "language")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub search: FolderArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum StarterLanguage {
    Cuda,
    Opencl,
    C,
    Fortran,
}
