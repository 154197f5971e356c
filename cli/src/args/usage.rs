//! What each command's `--help` ends with: what the command changes, and an example.

use clap::{Command, CommandFactory};

use super::Cli;

pub(super) struct Usage {
    /// Its words after `tunefleet`.
    pub command: &'static str,
    /// What it changes, in whole sentences.
    pub effect: &'static str,
    /// Without the leading `tunefleet`.
    pub example: &'static str,
}

pub(super) const USAGES: &[Usage] = &[
    Usage {
        command: "init",
        effect: "It writes a problem file, a kernel and a schema into the folder. It replaces no file.",
        example: "init my_kernel --language cuda",
    },
    Usage {
        command: "check",
        effect: "It changes nothing, unless --cache-in names a compile cache to fill.",
        example: "check matmul.toml --compile-all",
    },
    Usage {
        command: "doctor",
        effect: "It changes nothing.",
        example: "doctor --server https://tuning.example.org",
    },
    Usage {
        command: "tune",
        effect: "It changes the wisdom files in the output folder, and the trials and binaries in the state folder.",
        example: "tune matmul.toml --max-evals 200 -o wisdom",
    },
    Usage {
        command: "run",
        effect: "It changes nothing, unless --save names a folder for the outputs.",
        example: "run matmul.toml --config tile_x=4,depth=16",
    },
    Usage { command: "verify", effect: "It changes nothing.", example: "verify matmul.toml" },
    Usage {
        command: "slurm",
        effect: "It submits batch jobs, and changes the wisdom files in the output folder and the state folder.",
        example: "slurm captures/ --partition gpu -o wisdom",
    },
    Usage {
        command: "serve",
        effect: "It changes its database, which it upgrades at the start, and its object store. It asks its pools for workers.",
        example: "serve --listen 0.0.0.0:8470 --tls-cert cert.pem --tls-key key.pem",
    },
    Usage {
        command: "work",
        effect: "It changes the downloads and binaries in its state folder. It sends its trials to the coordinator.",
        example: "work --server https://tuning.example.org --token-file work.token",
    },
    Usage {
        command: "submit",
        effect: "It starts a job, whose winners become the channel's next release unless --no-publish is given.",
        example: "submit captures/ --channel production --wait",
    },
    Usage { command: "status", effect: "It changes nothing.", example: "status 12 --watch" },
    Usage {
        command: "cancel",
        effect: "It ends the job. Its trials stay, and the winners that it has found are released.",
        example: "cancel 12",
    },
    Usage {
        command: "retry",
        effect: "It starts a job, whose winners become the channel's next release.",
        example: "retry 12",
    },
    Usage { command: "log", effect: "It changes nothing.", example: "log" },
    Usage {
        command: "results",
        effect: "It changes nothing, unless -o names a file to write.",
        example: "results 12 -o trials.csv",
    },
    Usage {
        command: "report",
        effect: "It changes the file that -o names.",
        example: "report 12 -o report.html",
    },
    Usage {
        command: "devices",
        effect: "It changes nothing, unless --drain or --release takes a device out of the fleet's work or puts it back.",
        example: "devices --local",
    },
    Usage { command: "pools", effect: "It changes nothing.", example: "pools" },
    Usage {
        command: "pull",
        effect: "It changes the release's files in the output folder. With --prune it also removes the other wisdom files there.",
        example: "pull --channel production --release v1.4 -o wisdom",
    },
    Usage {
        command: "wisdom explain",
        effect: "It changes nothing.",
        example: "wisdom explain matmul --from wisdom --size 512x512",
    },
    Usage {
        command: "wisdom choose",
        effect: "It changes nothing.",
        example: "wisdom choose matmul --from wisdom --device 'NVIDIA H100 80GB HBM3' --size 700x700",
    },
    Usage {
        command: "wisdom export",
        effect: "It changes the header that -o names.",
        example: "wisdom export --from wisdom -o wisdom.h",
    },
    Usage { command: "wisdom diff", effect: "It changes nothing.", example: "wisdom diff 6 7" },
    Usage {
        command: "wisdom merge",
        effect: "It changes the wisdom files in the output folder. With --import it makes a release instead.",
        example: "wisdom merge site_a site_b -o wisdom",
    },
    Usage {
        command: "wisdom history",
        effect: "It changes nothing.",
        example: "wisdom history --channel production",
    },
    Usage { command: "wisdom channels", effect: "It changes nothing.", example: "wisdom channels" },
    Usage {
        command: "wisdom promote",
        effect: "It makes a release in the channel that --to names.",
        example: "wisdom promote --from ci/main --to production --tag v1.4",
    },
    Usage {
        command: "wisdom tag",
        effect: "It adds a tag to the channel, or removes one.",
        example: "wisdom tag v1.4 7",
    },
    Usage {
        command: "wisdom rollback",
        effect: "It makes a release. Without --job or --key, it also holds back new winners until --resume.",
        example: "wisdom rollback --job 12",
    },
    Usage {
        command: "wisdom remove",
        effect: "It makes a release that lacks those records. Earlier releases keep them.",
        example: "wisdom remove matmul --size 512x512",
    },
    Usage {
        command: "wisdom cleanup",
        effect: "It deletes releases and data from the object store for good, unless --dry-run is given.",
        example: "wisdom cleanup --keep 50 --dry-run",
    },
    Usage {
        command: "schedule add",
        effect: "It stores the schedule, which then starts a job whenever one of its studies is stale.",
        example: "schedule add weekly captures/ --cron '0 3 * * SUN'",
    },
    Usage { command: "schedule list", effect: "It changes nothing.", example: "schedule list" },
    Usage { command: "schedule show", effect: "It changes nothing.", example: "schedule show weekly" },
    Usage {
        command: "schedule pause",
        effect: "It changes the schedule. A job that it has started goes on.",
        example: "schedule pause weekly",
    },
    Usage {
        command: "schedule resume",
        effect: "It changes the schedule, which starts a job if a study has become stale meanwhile.",
        example: "schedule resume weekly",
    },
    Usage {
        command: "schedule remove",
        effect: "It deletes the schedule.",
        example: "schedule remove weekly",
    },
    Usage {
        command: "schedule run",
        effect: "It starts a job, unless --dry-run is given.",
        example: "schedule run weekly --dry-run",
    },
    Usage {
        command: "token create",
        effect: "It stores the new token's hash in the coordinator's database.",
        example: "token create ci --role submit --channel 'ci/*' --expires 90d",
    },
    Usage { command: "token list", effect: "It changes nothing.", example: "token list" },
    Usage { command: "token revoke", effect: "It ends the token for good.", example: "token revoke 3" },
    Usage { command: "completions", effect: "It changes nothing.", example: "completions bash" },
    Usage {
        command: "man",
        effect: "It changes the man pages in the folder that -o names.",
        example: "man -o man1",
    },
];

/// The whole command line, with its help.
pub(crate) fn command() -> Command {
    USAGES.iter().fold(Cli::command(), |command, usage| with_usage(command, usage.command, usage))
}

/// `path` leads from `parent` to the command that `usage` is about.
fn with_usage(parent: Command, path: &str, usage: &Usage) -> Command {
    if path.is_empty() {
        return parent.after_help(format!("{}\n\nExample:\n  tunefleet {}", usage.effect, usage.example));
    }
    let (name, rest) = path.split_once(' ').unwrap_or((path, ""));
    // `mut_subcommand` would move the command to the end of its parent's list.
    parent.mut_subcommands(
        |child| if child.get_name() == name { with_usage(child, rest, usage) } else { child },
    )
}
