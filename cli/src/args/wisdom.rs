//! The options of the commands for releases and schedules.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Channel, ReleaseName};

use super::ChannelArgs;
use super::{JobArgs, duration};

#[derive(Args)]
pub(crate) struct Pull {
    /// The folder of wisdom files
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// A release's number or tag
    #[arg(long, value_name = "RELEASE", default_value = "latest")]
    pub release: ReleaseName,
    /// Remove the folder's wisdom files that the release does not have
    #[arg(long)]
    pub prune: bool,
    /// Only this tuning key; repeatable
    #[arg(long)]
    pub key: Vec<String>,
    /// Only the records of devices with these words in their name; repeatable
    #[arg(long, value_name = "NAME")]
    pub device: Vec<String>,
    /// Read the coordinator's store instead of asking a server
    #[arg(long, value_name = "URL")]
    pub store: Option<String>,
    #[command(flatten)]
    pub connection: ChannelArgs,
}

#[derive(Args)]
pub(crate) struct Wisdom {
    #[command(subcommand)]
    pub action: WisdomAction,
    #[command(flatten)]
    pub connection: ChannelArgs,
}

#[derive(Subcommand)]
pub(crate) enum WisdomAction {
    /// Show which record Kernel Launcher picks, and what the selector picks; for all keys, sizes and devices by default
    Explain(Explain),
    /// Print the configuration to run on one device at one size: the exact record, or else the selector's pick
    Choose(Choose),
    /// Write the records and selectors as a header for C and C++
    Export {
        /// The header to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Only this tuning key; repeatable
        #[arg(long)]
        key: Vec<String>,
        /// A release's number, @TAG, CHANNEL@RELEASE, or a folder or file
        #[arg(long, value_name = "SOURCE", default_value = "latest")]
        from: String,
    },
    /// Compare two releases, folders or files
    Diff {
        /// A release's number, `latest`, @TAG, CHANNEL@RELEASE, or a path [default: the release before the latest]
        old: Option<String>,
        #[arg(default_value = "latest")]
        new: String,
    },
    /// Merge wisdom files into a folder, or into the server's next release
    Merge {
        /// Wisdom files, or folders of them
        #[arg(value_name = "PATH", required = true)]
        inputs: Vec<PathBuf>,
        /// The folder to merge into
        #[arg(short, long, value_name = "DIR", required_unless_present = "import")]
        output: Option<PathBuf>,
        /// Send them to the server
        #[arg(long, conflicts_with = "output")]
        import: bool,
    },
    /// List the releases
    History,
    /// List the channels
    Channels,
    /// Release one channel's records in another
    Promote(Promote),
    /// Name a release, so that builds can pin it and clean-up keeps it
    Tag {
        name: String,
        /// A release's number or tag
        #[arg(default_value = "latest")]
        release: ReleaseName,
        /// Remove the tag instead
        #[arg(long, conflicts_with = "release")]
        remove: bool,
    },
    /// Release an earlier release's files again and hold back new winners, or take back one job or key
    Rollback(Rollback),
    /// Remove a key, or some of its records
    Remove {
        key: String,
        /// Only the records of the device with exactly this name; repeatable
        #[arg(long, value_name = "NAME")]
        device: Vec<String>,
        /// Only the records of this size, such as 512x512; repeatable
        #[arg(long)]
        size: Vec<ProblemSize>,
    },
    /// Remove old releases that have no tag, and data that no running job or schedule needs; in all channels by default
    Cleanup {
        /// Keep this many of the newest releases
        #[arg(long, value_name = "N", default_value_t = 20)]
        keep: usize,
        /// Also keep whatever is younger than this
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        keep_days: u32,
        /// Only list what would go
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub(crate) struct Promote {
    /// The channel that has the records [default: with --job, the job's]
    #[arg(long, value_name = "CHANNEL", required_unless_present = "job")]
    pub from: Option<Channel>,
    /// The channel that gets them
    #[arg(long, value_name = "CHANNEL")]
    pub to: Channel,
    /// A release's number or tag [default: the latest]
    #[arg(long, value_name = "RELEASE", conflicts_with = "job")]
    pub release: Option<ReleaseName>,
    /// Only this job's winners, even if it has not published them
    #[arg(long, value_name = "N")]
    pub job: Option<i64>,
    /// Only this tuning key; repeatable
    #[arg(long)]
    pub key: Vec<String>,
    /// Give the release that this makes a tag
    #[arg(long, value_name = "NAME")]
    pub tag: Option<String>,
    /// Let an unverified record replace a verified one
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub(crate) struct Rollback {
    /// A release's number or tag [default: one step back]
    pub to: Option<ReleaseName>,
    /// Take back only this job's records, and hold back nothing
    #[arg(long, value_name = "N", conflicts_with_all = ["to", "key", "resume", "release"])]
    pub job: Option<i64>,
    /// Take back only this key, and hold back nothing
    #[arg(long, conflicts_with_all = ["resume", "release"])]
    pub key: Option<String>,
    /// End the hold instead, and publish the winners since
    #[arg(long)]
    pub resume: bool,
    /// Another name for --resume
    #[arg(long)]
    pub release: bool,
}

#[derive(Args)]
pub(crate) struct Explain {
    /// A tuning key [default: all]
    pub key: Option<String>,
    /// A device's exact name; repeatable [default: those in the files and in the fleet]
    #[arg(long, value_name = "NAME")]
    pub device: Vec<String>,
    /// Such as 512x512; repeatable [default: those in the files]
    #[arg(long)]
    pub size: Vec<ProblemSize>,
    /// A release's number, @TAG, CHANNEL@RELEASE, or a folder or file
    #[arg(long, value_name = "SOURCE", default_value = "latest")]
    pub from: String,
}

#[derive(Args)]
pub(crate) struct Choose {
    /// A tuning key
    pub key: String,
    /// A device's exact name
    #[arg(long, value_name = "NAME")]
    pub device: String,
    /// Such as 512x512
    #[arg(long)]
    pub size: ProblemSize,
    /// A release's number, @TAG, CHANNEL@RELEASE, or a folder or file
    #[arg(long, value_name = "SOURCE", default_value = "latest")]
    pub from: String,
}

#[derive(Args)]
pub(crate) struct Schedule {
    #[command(subcommand)]
    pub action: ScheduleAction,
    #[command(flatten)]
    pub connection: ChannelArgs,
}

#[derive(Subcommand)]
pub(crate) enum ScheduleAction {
    /// Tune on each new device class and after each driver or compiler change. Replaces a schedule of that name
    Add {
        name: String,
        /// Also retune at these times, such as '0 3 * * SUN'
        #[arg(long, value_name = "EXPRESSION")]
        cron: Option<String>,
        /// The time zone of --cron, such as Europe/Paris
        #[arg(long, value_name = "ZONE", default_value = "UTC")]
        time_zone: String,
        /// Also retune what is older than this, such as 30d; with --cron, only at its times
        #[arg(long, value_name = "TIME", value_parser = duration::parse)]
        max_age: Option<Millis>,
        #[command(flatten)]
        job: Box<JobArgs>,
    },
    /// List the schedules
    List,
    /// Show a schedule's problems, and what is stale or has failed
    Show { name: String },
    /// Start no more jobs for a schedule
    Pause { name: String },
    /// Undo a pause
    Resume { name: String },
    /// Remove a schedule. Its wisdom stays
    Remove { name: String },
    /// Tune a schedule's stale studies now
    Run {
        name: String,
        /// Only list them, with the reason and the device time
        #[arg(long)]
        dry_run: bool,
        /// Also those that are not stale
        #[arg(long)]
        all: bool,
        /// Only those that failed last time
        #[arg(long, conflicts_with = "all")]
        failed: bool,
    },
}
