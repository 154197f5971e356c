//! Signals, outages and settings.

use rustix::process::Signal;
use tunefleet_shared::wire::JobId;

use super::fake_worker::*;
use super::test_fleet::*;
use crate::support::*;

async fn trials(fleet: &TestFleet, job: JobId) -> u64 {
    fleet.client.job(job).await.unwrap().studies.first().map_or(0, |study| study.tally.trials())
}

#[tokio::test]
async fn sigterm_delivers_what_is_measured_and_hands_back_the_rest() {
    let fleet = TestFleet::serving(Storage::Embedded, "--allow-replay --lease 1h").await;
    fleet.scratch.recording("k.csv", [500, 1], bowl((5, 0)));
    let mut worker = fleet.work("--replay k.csv --replay-delay 100ms");
    let job = fleet.submit("k", 500, "");
    eventually("a second shard", async || (trials(&fleet, job).await > 8).then_some(())).await;
    worker.signal(Signal::TERM);
    assert!(worker.0.wait().unwrap().success());
    assert_eq!(fleet.client.devices().await.unwrap(), []);
    let _next = fleet.work("--replay k.csv");
    assert_eq!(fleet.finished(job).await.studies[0].tally.ok, 500);
}

#[tokio::test]
async fn a_worker_outlasts_its_coordinator_and_delivers_afterwards() {
    let options = "--allow-replay --lease 1h";
    let mut fleet = TestFleet::serving(Storage::Embedded, options).await;
    fleet.scratch.recording("k.csv", [60, 1], bowl((5, 0)));
    let _worker = fleet.work("--replay k.csv --replay-delay 20ms");
    let job = fleet.submit("k", 60, "");
    eventually("a second shard", async || (trials(&fleet, job).await > 8).then_some(())).await;
    fleet.coordinator = None;
    eventually("a retry", async || fleet.scratch.read("log").contains("trying again").then_some(())).await;
    fleet.start(options).await;
    assert_eq!(fleet.finished(job).await.studies[0].tally.ok, 60);

    fleet.coordinator = None;
    assert_eq!(fleet.run("results --state state --json").exits(0).json()[0]["winner"]["config"]["A"], 5);
}

#[tokio::test]
async fn a_start_repairs_the_store_and_a_job_waits_for_its_wisdom() {
    let mut fleet = TestFleet::serving(Storage::Embedded, "").await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    fleet.scratch.write("state/store/latest", "in the way");
    let job = fleet.submit("k", 6, "");
    for _ in 0..2 {
        device.answer(&device.lease().await, sound).await;
    }
    let reason = eventually("a reason", async || fleet.client.job(job).await.unwrap().waiting.pop()).await;
    assert!(reason.contains("not in the object store yet"), "{reason}");
    std::fs::remove_file(fleet.scratch.path("state/store/latest")).unwrap();
    fleet.finished(job).await;

    fleet.coordinator = None;
    fleet.scratch.write("state/store/latest/k.wisdom", "");
    let object =
        std::fs::read_dir(fleet.scratch.path("state/store/wisdom")).unwrap().next().unwrap().unwrap();
    std::fs::write(object.path(), "damaged").unwrap();
    fleet.run("pull -o w --store state/store").exits(1).says("an intact copy");
    fleet.start("").await;
    eventually("the repair", async || (fleet.winners("k").await == ["G 1 [5,0]"]).then_some(())).await;
    fleet.run("pull -o w --store state/store").exits(0);
}

#[tokio::test]
async fn a_flag_beats_the_environment_and_the_environment_beats_the_file() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    fleet.scratch.write("k.json", capture("k", 1, [2, 2]).to_string());
    fleet.scratch.write(
        "s.toml",
        format!(
            "\u{feff}# Ours\r\nserver = '{}'\r\n[submit]\r\npriority = 4\r\nmax_evals = 2\r\n",
            fleet.url
        ),
    );
    let submit = |flags: &str| {
        let mut command = fleet.command(&format!("submit k.json {flags}"));
        Ran::from(
            command.env_remove("TUNEFLEET_SERVER").env("TUNEFLEET_SETTINGS", "s.toml").output().unwrap(),
        )
        .exits(0);
        fleet.run("status --json").exits(0).json()["priority"].clone()
    };
    assert_eq!([submit(""), submit("--priority 9")], [4, 9]);
    fleet.scratch.write("s.toml", "server = 'nonsense'");
    fleet.run("status --settings s.toml").exits(0);
    for (text, cause) in [
        ("[serve]\nlisen = 1", "`lisen` cannot be set under [serve]"),
        ("token = 'hush'", "`token` is not an option"),
        ("\ndatabase = postgres://me:hush@x", "line 2"),
        ("[status]\nwatch = 'maybe'", "maybe"),
    ] {
        fleet.scratch.write("s.toml", text);
        assert!(!fleet.run("status --settings s.toml").exits(2).says(cause).stderr.contains("hush"));
    }
}

#[test]
fn the_example_settings_name_only_real_options() {
    let scratch = Scratch::new();
    for name in ["client", "coordinator", "worker", "slurm/settings", "kubernetes/settings"] {
        // Settings that are commented out have no space after the `#`.
        let text = std::fs::read_to_string(checkout(&format!("configs/{name}.toml"))).unwrap();
        let lines =
            text.lines().filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#'));
        scratch.write("s.toml", lines.collect::<Vec<_>>().join("\n"));
        scratch.run("devices --local --settings s.toml").exits(0);
        scratch.run("serve --dry-run --settings s.toml").exits(0);
    }
}
