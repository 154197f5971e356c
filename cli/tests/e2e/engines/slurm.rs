//! Pools and `tunefleet slurm` on a Slurm of one node.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tunefleet_shared::wire::{JobId, RequestStage};

use super::*;
use crate::fleet::test_fleet::*;

const NEW: &str = "new'$(x)";

async fn start() -> (Cluster, TestFleet) {
    let (slurm, mut fleet) =
        (Cluster::start("slurm", "SLURM_CONF", "slurm.conf").await, TestFleet::new(Storage::Embedded));
    fleet.variables.push(slurm.variable.clone());
    (slurm, fleet)
}

/// A pool whose device is called like it.
fn pool(fleet: &TestFleet, name: &str, partition: &str) -> String {
    let replay = format!("--replay={name}={}", fleet.scratch.path(&format!("{name}.csv")).display());
    format!(
        "[pools.{name}]\npoll = '0.2s'\nidle-exit = '2s'\nmax-workers = 2\nwork-per-worker = '1s'\nworker-options = {}
        slurm = {{ partition = {}, gres = '', cpus = 1 }}\n",
        json!([replay, "--replay-delay=0.05"]),
        json!(partition)
    )
}

async fn all_is_cleared(slurm: &Cluster, fleet: &TestFleet) {
    let is_cleared = || {
        slurm.run("squeue --all --noheader").is_empty()
            && fleet.scratch.path("state/pools").read_dir().unwrap().count() == 0
    };
    eventually("an empty queue", async || is_cleared().then_some(())).await;
}

async fn waits_with(fleet: &TestFleet, job: JobId, words: &str) {
    eventually(words, async || {
        fleet.client.job(job).await.ok()?.waiting.concat().contains(words).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Slurm, and root"]
async fn a_job_gets_its_workers_and_outlasts_a_scancel_and_a_restart() {
    let (slurm, mut fleet) = start().await;
    fleet.scratch.recording("Old.csv", [200, 1], bowl((5, 0)));
    fleet.scratch.recording("New.csv", [200, 1], bowl((150, 0)));
    fleet.scratch.write("s.toml", pool(&fleet, "Old", "old") + &pool(&fleet, "New", NEW));
    fleet.start("--allow-replay --settings s.toml").await;
    let job = fleet.submit("k", 200, "");
    let halfway =
        async || fleet.client.job(job).await.ok()?.studies.iter().any(|own| own.tally.ok >= 80).then_some(());
    eventually("half of the trials", halfway).await;

    let running = slurm.run("squeue --noheader --states RUNNING --format %i,%j");
    let (id, name) = running.lines().next().unwrap().split_once(',').unwrap();
    let path = fleet.scratch.path(&format!("state/pools/{name}.token"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    let token = std::fs::read_to_string(&path).unwrap();
    let mut visible =
        slurm.run(&format!("scontrol write batch_script {id} -")) + &slurm.run("scontrol show job");
    for line in slurm.run(&format!("scontrol listpids {id}")).lines().skip(1) {
        let process = line.split_whitespace().next().unwrap();
        visible.extend(
            ["cmdline", "environ"]
                .iter()
                .flat_map(|file| std::fs::read_to_string(format!("/proc/{process}/{file}"))),
        );
    }
    assert!(visible.contains("SLURM_JOB_ID") && !visible.contains(token.trim()) && !visible.contains(TOKEN));
    fleet.scratch.write("token", &token);
    fleet.run("status --token-file token").exits(2).says("this one has `work`");

    slurm.run(&format!("scancel {id}"));
    fleet.coordinator = None;
    fleet.start("--allow-replay --settings s.toml").await;
    let status = fleet.finished(job).await;
    assert_eq!(
        Vec::from_iter(status.studies.iter().map(|own| (own.tally.ok, own.tally.trials()))),
        [(200, 200); 2]
    );
    assert_eq!(fleet.winners("k").await, ["New 1 [150,0]", "Old 1 [5,0]"]);
    all_is_cleared(&slurm, &fleet).await;
    fleet.run("status --token-file token").exits(2).says("expired or revoked");
    assert!(slurm.run("squeue --states all --noheader --format %P").matches(NEW).count() >= 2);
}

#[tokio::test]
#[ignore = "needs Slurm, and root"]
async fn a_schedule_reaches_the_hardware_of_a_new_pool() {
    let (slurm, mut fleet) = start().await;
    fleet.scratch.write("k.json", capture(ODD, 1, [6, 1]).to_string());
    let mut settings = String::new();
    for (name, partition) in [("Old", "old"), ("New", NEW)] {
        fleet.scratch.recording(&format!("{name}.csv"), [6, 1], bowl((3, 0)));
        settings += &pool(&fleet, name, partition);
        fleet.scratch.write("s.toml", &settings);
        fleet.coordinator = None;
        fleet.start("--allow-replay --settings s.toml").await;
        fleet.run("schedule add always k.json").exits(0);
        eventually("its wisdom", async || fleet.run("wisdom diff").stdout.contains(name).then_some(())).await;
        all_is_cleared(&slurm, &fleet).await;
    }
    assert!(fleet.run("pools").exits(0).stdout.contains("New (simulated)"));

    // With nothing stale, a pool still brings a worker now and then, to show its driver.
    let arrivals = |fleet: &TestFleet| fleet.scratch.read("log").matches("a device has joined").count();
    let before = arrivals(&fleet);
    fleet.scratch.write("s.toml", settings.replacen("poll =", "probe-every = '1s'\npoll =", 1));
    fleet.coordinator = None;
    fleet.start("--allow-replay --settings s.toml").await;
    eventually("a probe", async || (arrivals(&fleet) > before).then_some(())).await;
    fleet.run("schedule pause always").exits(0);
    all_is_cleared(&slurm, &fleet).await;
}

#[tokio::test]
#[ignore = "needs Slurm, and root"]
async fn waiting_requests_are_few_adopted_and_withdrawn_and_errors_are_shown() {
    let (slurm, mut fleet) = start().await;
    // The last one's worker finds no recording.
    fleet.scratch.write(
        "s.toml",
        pool(&fleet, "Closed", "closed") + &pool(&fleet, "Odd", ODD) + &pool(&fleet, "Broken", "old"),
    );
    fleet.start("--allow-replay --settings s.toml").await;
    let job = fleet.submit("k", 6, "");
    for words in [
        "PENDING (PartitionDown)",
        &format!("invalid partition specified: {ODD}"),
        "Broken.csv: No such file",
    ] {
        waits_with(&fleet, job, words).await;
    }
    let queued = slurm.run("squeue --noheader --partition closed --format %j");
    fleet.coordinator = None;
    fleet.start("--allow-replay --settings s.toml").await;
    let pools = fleet.client.pools().await.unwrap();
    let requests = Vec::from_iter(pools[1].requests.iter().map(|own| (own.name.as_str(), own.stage)));
    assert_eq!(requests, [(queued.trim(), RequestStage::Queued)]);
    fleet.run(&format!("cancel {job}")).exits(0);
    all_is_cleared(&slurm, &fleet).await;
    assert_eq!(slurm.run("squeue --noheader --partition closed --states all --format %T"), "CANCELLED\n");
}

#[tokio::test]
#[ignore = "needs Slurm, and root"]
async fn one_command_tunes_a_folder_and_a_scancel_blames_no_configuration() {
    let (slurm, fleet) = start().await;
    write_sleeper(&fleet.scratch, ODD);
    let line = "slurm -o wisdom --state state --results r.csv --host 127.0.0.2 --cpus 1 --poll 0.2s -s exhaustive -i 8";
    let mut command = fleet.command(&format!("{line} --partition old"));
    let closed_port = format!("http://127.0.0.1:{}", reserve_port());
    command.arg(ODD).envs(["http_proxy", "https_proxy", "ALL_PROXY"].map(|name| (name, &closed_port)));
    let mut process = fleet.in_background(command);
    for _ in 0..2 {
        let running =
            || slurm.run("squeue --noheader --states RUNNING --format %i").lines().next().map(str::to_owned);
        // Once it has an executor, among more processes than Slurm's and its own.
        let is_busy = |id: &String| {
            slurm
                .command(&format!("scontrol listpids {id}"))
                .output()
                .unwrap()
                .stdout
                .split(|&byte| byte == b'\n')
                .count()
                > 4
        };
        let id = eventually("a busy worker", async || running().filter(is_busy)).await;
        let script = slurm.run(&format!("scontrol write batch_script {id} -"));
        assert!(
            script.contains("--server=https://127.0.0.2:") && script.contains("--pinned-cert="),
            "{script}"
        );
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        slurm.run(&format!("scancel {id}"));
    }
    assert!(eventually("its end", async || process.0.try_wait().unwrap()).await.success());
    assert_nothing_is_lost(&read_csv(fleet.scratch.path("r.csv")));
    assert_eq!(fleet.scratch.records("wisdom/p.wisdom")[0]["config"], json!([7]));
    all_is_cleared(&slurm, &fleet).await;

    let refused = Ran::from(fleet.command(&format!("{line} --partition absent")).arg(ODD).output().unwrap());
    refused.exits(1).says("error: absent gives no worker: sbatch: error: invalid partition");
}

#[tokio::test]
#[ignore = "needs Slurm, and root"]
async fn the_sbatch_examples_run() {
    let (slurm, mut fleet) = start().await;
    fleet.start("--allow-replay").await;
    fleet.scratch.recording("k.csv", [6, 1], bowl((3, 0)));
    fleet.scratch.write("token", TOKEN);
    let job = fleet.submit("k", 6, "");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_tunefleet")).parent().unwrap();
    let work = format!("--server {} --token-file token --idle-exit 2", fleet.url);
    for (script, arguments) in [("tune", "job.json -o wisdom --state own"), ("work", &work)] {
        // This node has no GPU.
        let mut command = slurm.command("sbatch --wait --gres none");
        command
            .arg(checkout(&format!("configs/slurm/{script}.sbatch")))
            .args(arguments.split(' '))
            .arg("--replay=k.csv");
        command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        Ran::from(command.current_dir(fleet.scratch.path("")).output().unwrap()).exits(0);
    }
    assert_eq!(fleet.scratch.records("wisdom/k.wisdom")[0]["config"], json!([3, 0]));
    assert_eq!(fleet.finished(job).await.studies[0].tally.ok, 6);
}

#[tokio::test]
#[ignore = "needs Slurm with slurmdbd and MariaDB, and root"]
async fn requests_on_another_cluster_are_followed_and_withdrawn() {
    let slurm = Cluster::start("slurm-pair", "SLURM_CONF", "slurm.conf").await;
    let mut fleet = TestFleet::new(Storage::Embedded);
    fleet.variables.push(slurm.variable.clone());
    fleet.scratch.recording("Far.csv", [6, 1], bowl((3, 0)));
    let on_far =
        |pool: String, options: &str| pool.replace("cpus = 1", &format!("cpus = 1, options = [{options}]"));
    let pools = [
        on_far(pool(&fleet, "Far", "old"), "'--clusters=far'"),
        on_far(pool(&fleet, "Closed", "closed"), "'-M', 'far'"),
    ];
    fleet.scratch.write("s.toml", pools.concat());
    fleet.start("--allow-replay --settings s.toml").await;
    let job = fleet.submit("k", 6, "");
    waits_with(&fleet, job, "PENDING (PartitionDown)").await;
    let trials = async || Some(fleet.client.job(job).await.ok()?.studies.first()?.tally.ok);
    eventually("the trials", async || trials().await.filter(|&count| count == 6)).await;
    fleet.run(&format!("cancel {job}")).exits(0);
    let states = || slurm.run("squeue --clusters far --partition closed --states all --noheader --format %T");
    eventually("the withdrawal", async || states().contains("CANCELLED").then_some(())).await;
    assert_eq!(states().matches("CANCELLED").count(), 1);
    assert_eq!(slurm.run("squeue --states all --noheader"), "");
}
