//! Slurm, Kubernetes and Docker Compose: the real ones.

mod compose;
mod kubernetes;
mod settings;
mod slurm;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::fleet::test_fleet::eventually;
use crate::ports::reserve_port;
use crate::support::*;

/// A name that a shell, Slurm or Kubernetes could mistake for more.
const ODD: &str = "it's \"a\" $(touch gotcha) %j";

/// From `.ci/cluster`. It ends when it is dropped.
struct Cluster {
    process: Child,
    folder: tempfile::TempDir,
    /// Leads clients to it.
    variable: (&'static str, PathBuf),
}

impl Cluster {
    async fn start(kind: &str, variable: &'static str, file: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(checkout(".ci/cluster"));
        command
            .arg(kind)
            .arg(folder.path())
            .args([(); 3].map(|()| reserve_port().to_string()))
            .stdin(Stdio::piped());
        let mut cluster = Self {
            process: command.spawn().unwrap(),
            variable: (variable, folder.path().join(file)),
            folder,
        };
        eventually(kind, async || {
            let log = std::fs::read_to_string(cluster.folder.path().join("log"));
            assert!(cluster.process.try_wait().unwrap().is_none(), "{}", log.unwrap());
            cluster.folder.path().join("ready").exists().then_some(())
        })
        .await;
        cluster
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env(self.variable.0, &self.variable.1);
        command
    }

    fn run(&self, line: &str) -> String {
        Ran::from(self.command(line).output().unwrap()).exits(0).stdout
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input.
        drop(self.process.wait());
    }
}

/// A C kernel with 40 configurations, which sleep for 20 ms. `A` = 7 does not.
fn write_sleeper(scratch: &Scratch, folder: &str) {
    scratch.write(&format!("{folder}/p.toml"), crate::host::problem("'range(40)'", ""));
    scratch.write(
        &format!("{folder}/k.c"),
        "#include <unistd.h>\nvoid k(int* in, int* out) {
            if (A != 7) usleep(20000 + A);
            for (int i = 0; i < 64; i++) out[i] = 2 * in[i];
        }",
    );
}

/// Each of [`write_sleeper`]'s configurations has one trial, which is ok.
fn assert_nothing_is_lost(rows: &[Row]) {
    let mut values: Vec<i64> = rows.iter().map(|row| row["A"].parse().unwrap()).collect();
    values.sort();
    assert_eq!(values, Vec::from_iter(0..40));
    assert!(rows.iter().all(|row| row["status"] == "ok"), "{rows:?}");
}
