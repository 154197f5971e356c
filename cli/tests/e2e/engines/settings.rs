//! What needs no engine: pools' settings, dry runs, and how long a worker stays.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Allocation, LeaseRequest};

use super::ODD;
use crate::fleet::fake_worker::FakeWorker;
use crate::fleet::test_fleet::*;
use crate::support::*;

#[test]
fn odd_names_stay_text_in_scripts_and_manifests() {
    let (scratch, odd) = (Scratch::new(), json!(ODD));
    let program = |name: &str, text: &str| {
        scratch.write(name, format!("#!/bin/bash\nprintf '%s\\n' \"$@\"\n{text}"));
        std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    };
    program("sbatch", "bash");
    let worker = format!("{ODD}/{ODD}");
    program(&worker, "");
    scratch.write(
        "s.toml",
        format!(
            "\u{feff}[pools.s]\r\nWorker_Options = [{odd}]\nslurm = {{ partition = {odd}, account = {odd}, folder = {odd}, program = {} }}
            [pools.{odd}]\nworker-options = [{odd}]\nkubernetes = {{ image = 'i', node-selector = {{ Kind_A = {odd} }} }}",
            json!(scratch.path(&worker))
        ),
    );
    let texts = scratch.run("serve --dry-run --settings s.toml --json").exits(0).json();
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("./{}", texts["s"].as_str().unwrap())]).current_dir(scratch.path(""));
    let words = Ran::from(shell.output().unwrap()).exits(0).stdout
        + &scratch.read(&format!("{ODD}/tunefleet-example.log"));
    let token = format!("--token-file={}/tunefleet-example.token", scratch.path(ODD).display());
    for word in [&format!("--partition={ODD}"), &format!("--account={ODD}"), ODD, &token] {
        assert!(words.lines().any(|line| line == word), "no {word} in {words}");
    }
    assert!(!scratch.path("gotcha").exists());

    let job: Json = serde_json::from_str(texts[ODD].as_str().unwrap()).unwrap();
    let pod = &job["spec"]["template"]["spec"];
    assert_eq!(
        [&job["metadata"]["annotations"]["tunefleet/pool"], &pod["nodeSelector"]["Kind_A"]],
        [&odd; 2]
    );
    assert_eq!(pod["containers"][0]["args"][4], ODD.replace('$', "$$"));
}

#[test]
fn a_pod_template_changes_the_defaults_and_keeps_the_rest() {
    let settings = checkout("configs/kubernetes/settings.toml");
    let ran = Ran::from(
        Scratch::new().command("serve --dry-run --json --settings").arg(settings).output().unwrap(),
    );
    let job: Json = serde_json::from_str(ran.exits(0).json()["a100"].as_str().unwrap()).unwrap();
    let [worker] = &job["spec"]["template"]["spec"]["containers"].as_array().unwrap()[..] else {
        panic!("{job}")
    };
    let limits = json!({"memory": "16Gi", "nvidia.com/gpu": "1"});
    assert_eq!(worker["resources"], json!({"limits": limits, "requests": {"cpu": "8", "memory": "4Gi"}}));
    assert_eq!(worker["args"][1], "--server=http://coordinator.tunefleet:8470");
}

#[test]
fn a_faulty_pool_is_refused_with_its_name_and_the_cause() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("max-workers = 1", "either a table `slurm` or a table `kubernetes`"),
        ("slurm.partion = 'a'", "unknown field `partion`"),
        ("slurm = {}\ntime-limit = '30'", "give `30` a unit"),
        ("slurm = {}\ntime-limit = '5s'", "from a minute"),
        ("slurm = {}\nmax-queued = 0", "go from 1"),
        ("slurm.partition = \"a\\u0000\"", "nul byte"),
        ("kubernetes = {}", "needs an image"),
    ] {
        scratch.write("s.toml", format!("[pools.p]\n{text}"));
        scratch.run("serve --dry-run --settings s.toml").exits(2).says("the pool `p`").says(cause);
    }
}

#[tokio::test]
async fn a_worker_exits_when_it_is_idle_out_of_time_or_unheard() {
    let mut fleet = TestFleet::new(Storage::Embedded);
    fleet.scratch.recording("k.csv", [500, 1], bowl((5, 0)));
    fleet.run("work --replay k.csv --idle-exit 0.2").exits(1).says("cannot be reached from this machine");
    fleet.start("--allow-replay").await;
    let job = fleet.submit("k", 500, "");
    fleet.run("work --replay k.csv --replay-delay 0.1 --time-limit 2").exits(0).says("its time is up");
    assert!(fleet.client.devices().await.unwrap().is_empty());
    fleet.run("work --replay k.csv --idle-exit 3 --scratch").exits(0).says("it has no work");
    assert_eq!(fleet.finished(job).await.studies[0].tally.ok, 500);
}

#[tokio::test]
async fn no_shard_outlasts_an_allocation() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let worker = FakeWorker::join(&fleet, "u", "GPU", "1").await;
    fleet.submit("k", 100, "");
    let request =
        LeaseRequest { width: 16, holding: Vec::new(), job: None, wait_ms: Millis(0.0), surveys: false };
    // Until a study has a pace, a trial is taken for a second. Each request hands the last shard back.
    for (seconds, backlog, size) in [(99.0, 0, 16), (5.9, 2, 3), (0.9, 0, 0), (99.0, 0, 13)] {
        let allocation = Allocation { time_left_ms: Some(Millis(1e3 * seconds)), backlog };
        let shard = fleet.client.lease_within(worker.slot, &request, allocation).await.unwrap();
        assert_eq!(shard.map_or(0, |shard| shard.configs.len()), size);
    }
}

#[test]
fn the_release_archive_has_the_program_its_completions_and_its_man_pages() {
    let scratch = Scratch::new();
    for part in ["packaging", "README.md", "LICENSE", "docs", "configs", "kernels"] {
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(checkout(part))
                .arg(scratch.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
    // Without its symbols, a debug build is compressed in a third of the time.
    let script = "strip -o program \"$0\" && packaging/release program && tar -tzf dist/*.tar.gz";
    let mut shell = Command::new("bash");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tunefleet")]).current_dir(scratch.path(""));
    let listing = Ran::from(shell.output().unwrap()).exits(0).stdout;
    for file in ["needs glibc 2.", "bin/tunefleet", "man1/tunefleet-tune.1", "site-functions/_tunefleet"] {
        assert!(listing.contains(file), "no {file} in {listing}");
    }
}
