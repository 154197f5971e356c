//! Gets workers from Slurm. Settings reach `sbatch` as arguments, and the script only in quotes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use url::Url;

use super::engine::Listing;
use super::{Pool, Slurm};

/// Jobs inherit the environment, with its loaded modules, but not the coordinator's secrets.
const WITHHELD: [&str; 6] = ["TUNEFLEET_", "AWS_", "GOOGLE_", "AZURE_", "PGPASS", "KUBECONFIG"];
/// How much of a log's end explains a failure.
const LAST_BYTES: u64 = 600;

pub(super) struct Queue<'a> {
    pub pool: &'a Pool,
    pub settings: &'a Slurm,
}

impl Queue<'_> {
    fn folder(&self) -> &Path {
        self.settings.folder.as_deref().unwrap_or(Path::new("."))
    }

    fn file(&self, request: &str, kind: &str) -> PathBuf {
        self.folder().join(format!("{request}.{kind}"))
    }

    fn minutes(&self) -> u64 {
        (self.pool.time_limit.0 / 60e3).ceil() as u64
    }

    fn options(&self, request: &str) -> Vec<String> {
        let Slurm { partition, gres, account, cpus, options, .. } = self.settings;
        let named = [("partition", partition.as_ref()), ("gres", Some(gres)), ("account", account.as_ref())];
        let named =
            named.into_iter().filter_map(|(name, value)| Some((name, value.filter(|own| !own.is_empty())?)));
        let mut all: Vec<_> = named.map(|(name, value)| format!("--{name}={value}")).collect();
        all.extend(["--nodes=1".into(), "--ntasks=1".into(), format!("--cpus-per-task={cpus}")]);
        all.extend(options.iter().cloned());
        // These options come last, so that they override the user's: the coordinator relies on them.
        all.extend([
            format!("--time={}", self.minutes()),
            format!("--job-name={request}"),
            format!("--chdir={}", self.folder().display()),
            // Slurm reads a `%` anywhere in a log's path as a pattern, so the script opens the log.
            "--output=/dev/null".into(),
            "--no-requeue".into(),
            "--parsable".into(),
        ]);
        all
    }

    fn script(&self, request: &str) -> anyhow::Result<String> {
        let program = self.settings.program.as_deref().unwrap_or(Path::new("tunefleet"));
        let mut words = vec![program.display().to_string()];
        words.extend(self.pool.arguments());
        words.push(format!("--token-file={}", self.file(request, "token").display()));
        let command = shlex::try_join(words.iter().map(String::as_str))?;
        let (setup, seconds) =
            (self.settings.setup.iter().map(|line| format!("{line}\n")), 60 * self.minutes());
        // Only a login shell has `module` on some clusters. The set-up's time counts.
        let shell = if self.settings.setup.is_empty() { "/bin/bash" } else { "/bin/bash -l" };
        Ok(format!(
            "#!{shell}\nset -e\nexec >{} 2>&1\n{}{}exec {command} --time-limit=$(({seconds} - SECONDS))s\n",
            shlex::try_quote(&self.file(request, "log").to_string_lossy())?,
            setup.collect::<String>(),
            self.proxy_exemption()?
        ))
    }

    /// Lines of shell that keep a site's proxy for the internet out from between a worker and its coordinator.
    fn proxy_exemption(&self) -> anyhow::Result<String> {
        let servers = self.pool.server.iter().flat_map(|servers| servers.split(','));
        let hosts: Vec<_> =
            servers.filter_map(|server| Some(Url::parse(server.trim()).ok()?.host()?.to_string())).collect();
        let hosts = hosts.join(",").replace(['[', ']'], "");
        let with_sites_own = format!("{},\"${{NO_PROXY:-${{no_proxy:-}}}}\"", shlex::try_quote(&hosts)?);
        Ok(format!("NO_PROXY={with_sites_own}\nexport NO_PROXY no_proxy=\"$NO_PROXY\"\n"))
    }

    /// The clusters that `sbatch` chooses among, with commas between them. None for the local one.
    fn clusters(&self) -> Option<String> {
        let options = &self.settings.options;
        let value_at = |position: usize| {
            let mut spellings = ["--clusters", "--cluster", "-M"].into_iter();
            match spellings
                .find_map(|name| options[position].strip_prefix(name).filter(|rest| !rest.starts_with('-')))?
            {
                "" => options.get(position + 1).cloned(),
                attached => Some(attached.trim_start_matches(['=', ' ']).to_owned()),
            }
        };
        let named = (0..options.len()).rev().find_map(value_at);
        named.or_else(|| std::env::var("SBATCH_CLUSTERS").ok()).filter(|names| !names.is_empty())
    }

    pub(super) async fn ask(&self, request: &str, token: &str) -> anyhow::Result<()> {
        let path = self.file(request, "token");
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
            writeln!(File::options().write(true).create_new(true).mode(0o600).open(&path)?, "{token}")
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        let answer = run("sbatch", self.options(request), &self.script(request)?).await?;
        if let Some((_, cluster)) = answer.trim().rsplit_once(';') {
            fs::write(self.file(request, "cluster"), cluster)
                .context("cannot note which cluster has the request")?;
        }
        Ok(())
    }

    pub(super) async fn list(&self) -> anyhow::Result<Listing> {
        // `--all` shows hidden partitions too.
        let mut options =
            Vec::from(["--me", "--all", "--noheader", "--format=%j|%i|%T|%R"].map(String::from));
        options.extend(self.clusters().map(|names| format!("--clusters={names}")));
        let describe = |line: &str| match line.splitn(4, '|').collect::<Vec<_>>()[..] {
            [name, id, state, reason] => Some((name.to_owned(), format!("job {id} is {state} {reason}"))),
            _ => None,
        };
        Ok(run("squeue", options, "").await?.lines().filter_map(describe).collect())
    }

    pub(super) async fn withdraw(&self, request: &str) -> anyhow::Result<()> {
        let by_name = format!("--name={request}");
        let Some(asked) = self.clusters() else { return run("scancel", vec![by_name], "").await.map(drop) };
        // `scancel` takes one cluster at a time.
        for cluster in fs::read_to_string(self.file(request, "cluster")).unwrap_or(asked).split(',') {
            run("scancel", vec![by_name.clone(), format!("--clusters={cluster}")], "").await?;
        }
        Ok(())
    }

    pub(super) fn clean_up(&self, request: &str) -> String {
        let (log, mut end) = (self.file(request, "log"), Vec::new());
        let read = File::open(&log).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LAST_BYTES)))?;
            file.take(LAST_BYTES).read_to_end(&mut end)
        });
        for path in [log, self.file(request, "token"), self.file(request, "cluster")] {
            drop(fs::remove_file(path));
        }
        match read {
            Ok(_) => String::from_utf8_lossy(&end).into_owned(),
            Err(_) => format!(
                "it left no log: it was cancelled, or its node cannot see {}",
                self.folder().display()
            ),
        }
    }
}

/// A command for a shell.
pub(super) fn dry_run(pool: &Pool, settings: &Slurm, request: &str) -> anyhow::Result<String> {
    let queue = Queue { pool, settings };
    let options = shlex::try_join(queue.options(request).iter().map(String::as_str))?;
    Ok(format!("sbatch {options} <<'END OF SCRIPT'\n{}END OF SCRIPT", queue.script(request)?))
}

async fn run(program: &str, arguments: Vec<String>, input: &str) -> anyhow::Result<String> {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        // A user's defaults for `squeue` and `scancel` would hide requests.
        let prefixes = WITHHELD.iter().chain(&["SQUEUE_", "SCANCEL_"]);
        if prefixes.into_iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // The command gets a process group of its own, so that Ctrl-C does not stop it halfway.
    let spawned = command.process_group(0).kill_on_drop(true).spawn();
    let mut child = spawned.with_context(|| format!("cannot run {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A command that refuses its options does not read its input. Its exit status tells of that, so a failed
        // write is ignored.
        drop(stdin.write_all(input.as_bytes()).await);
    }
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
