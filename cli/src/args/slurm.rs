//! The options of `tunefleet slurm`.

use std::path::PathBuf;

use clap::Args;
use tunefleet_coordinator::Pool;
use tunefleet_shared::trial::Millis;
use tunefleet_tuner::results::ResultsFile;

use super::JobArgs;

#[derive(Args)]
pub(crate) struct Slurm {
    /// The folder of wisdom files
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    pub output: PathBuf,
    /// Write every trial to a .csv, .json, .t4.json or .cache.json file
    #[arg(long, value_name = "FILE")]
    pub results: Option<ResultsFile>,
    /// The folder of stored trials, which the nodes must see too [default: under ~/.local/state/tunefleet]
    #[arg(long, value_name = "DIR", env = "TUNEFLEET_STATE")]
    pub state: Option<PathBuf>,
    /// Print what would be submitted, and exit
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Getting workers")]
pub(crate) struct ClusterArgs {
    /// A partition to tune on; repeatable [default: Slurm's default]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    pub partition: Vec<String>,
    /// What each worker asks for [default: gpu:1, or nothing for C, C++ and Fortran]
    #[arg(long)]
    pub gres: Option<String>,
    /// The account to charge
    #[arg(short = 'A', long, value_name = "NAME")]
    pub account: Option<String>,
    /// Cores for each worker's compilers
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..))]
    pub cpus: u32,
    /// Of each worker's allocation
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = Pool::parse_time)]
    pub time_limit: Millis,
    /// The most workers in each partition
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub max_workers: usize,
    /// How often to ask Slurm about the workers
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = Pool::parse_time)]
    pub poll: Millis,
    /// A line of shell to run before each worker, such as 'module load cuda'; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// One more argument of sbatch; repeatable
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    pub sbatch_option: Vec<String>,
    /// One more argument of `tunefleet work`; repeatable
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    pub worker_option: Vec<String>,
    /// The name or address under which the nodes reach this machine [default: its host name]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
}
