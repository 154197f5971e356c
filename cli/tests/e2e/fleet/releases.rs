//! Publishing, pulling, rolling back and cleaning up.

use std::process::Command;

use serde_json::{Value as Json, json};

use super::fake_worker::*;
use super::test_fleet::*;
use crate::ports::reserve_port;
use crate::support::*;

super::on_both![
    only_a_real_gain_changes_a_release_and_a_rollback_restores_the_bytes,
    pulls_fetch_only_what_is_wanted_and_out_of_date,
    a_kill_at_each_step_of_publishing_loses_nothing_and_shows_no_partial_release,
    a_backup_restores_and_a_cleanup_keeps_what_is_needed,
];

/// `A` = 5 takes 1000, and `A` = 6 takes `rival`.
async fn retune(fleet: &TestFleet, device: &FakeWorker, key: &str, rival: i64) {
    let time = move |a| {
        ok([(5, 1000), (6, rival)].iter().find(|(known, _)| *known == a).map_or(2000, |(_, time)| *time))
    };
    play(fleet, fleet.submit(key, 10, "--remeasure"), &[device], |_, _, a| time(a)).await;
}

fn releases(fleet: &TestFleet) -> usize {
    fleet.run("wisdom history --json").exits(0).json().as_array().unwrap().len()
}

fn pulled(fleet: &TestFleet, options: &str) -> String {
    fleet.run(&format!("pull -o w {options}")).exits(0);
    fleet.scratch.read("w/k.wisdom")
}

async fn only_a_real_gain_changes_a_release_and_a_rollback_restores_the_bytes(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    retune(&fleet, &device, "k", 1500).await;
    let first = pulled(&fleet, "");
    let environment = &fleet.scratch.records("w/k.wisdom")[0]["environment"];
    assert_eq!(
        ["job", "driver_version", "samples", "speedup"].map(|name| &environment[name]),
        [&json!(1), &json!("1"), &json!(1), &json!(2.0)]
    );
    retune(&fleet, &device, "k", 995).await;
    assert_eq!((releases(&fleet), &pulled(&fleet, "")), (1, &first));

    retune(&fleet, &device, "k", 900).await;
    let change = &fleet.run("wisdom diff --json").exits(0).json()[0];
    assert_eq!(
        [&change["change"], &change["old"]["config"]["A"], &change["new"]["config"]["A"]],
        [&json!("changed"), &json!(5), &json!(6)]
    );
    assert_ne!(pulled(&fleet, ""), first);
    retune(&fleet, &device, "gone", 900).await;

    fleet.run("wisdom rollback 1").exits(0);
    retune(&fleet, &device, "j", 900).await;
    assert_eq!(
        (releases(&fleet), &pulled(&fleet, ""), fleet.winners("k").await),
        (4, &first, vec!["G 1 [5,0]".into()])
    );
    assert_eq!(
        (fleet.object("latest/gone.wisdom").await, fleet.object("latest/j.wisdom").await),
        (None, None)
    );
    fleet.run("wisdom rollback --release").exits(0);
    assert_eq!((releases(&fleet), &pulled(&fleet, ""), fleet.winners("j").await.len()), (5, &first, 1));
}

fn foreign(key: &str, device: &str, value: i64) -> String {
    let header = json!({"version": "1.0", "objective": "time", "key": key, "tunable_parameters": ["A"]});
    format!(
        "{header}\n{}\n",
        json!({"config": [value], "problem_size": [1], "time": 1, "environment": {"device_name": device}})
    )
}

async fn pulls_fetch_only_what_is_wanted_and_out_of_date(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--public-wisdom").await;
    for (path, key, device) in
        [("x/k.wisdom", "k", "NVIDIA X"), ("x/j.wisdom", "j", "NVIDIA X"), ("y.wisdom", "k", "NVIDIA Y")]
    {
        fleet.scratch.write(path, foreign(key, device, 1));
    }
    fleet.run("wisdom merge x y.wisdom -o offline").exits(0);
    fleet.run("wisdom merge offline --import").exits(0);
    fleet.run("wisdom merge y.wisdom x --import").exits(0);
    assert_eq!(
        (releases(&fleet), fleet.run("wisdom diff offline latest --json").exits(0).json()),
        (1, json!([]))
    );

    let updated = |options: &str| {
        let mut command = fleet.command(&format!("pull -o w --json {options}"));
        Ran::from(command.env_remove("TUNEFLEET_TOKEN").output().unwrap()).exits(0).json()["updated"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(["--key k --device y", "--key k --device y"].map(updated), [1, 0]);
    assert_eq!(fleet.scratch.records("w/k.wisdom").len(), 1);
    assert_eq!(["", "", &format!("--store {}", fleet.store())].map(updated), [2, 0, 0]);
    fleet.run("pull -o w --key none").exits(2).says("no key `none`");

    let _joined = FakeWorker::join(&fleet, "1", "Z", "1").await;
    let coverage = fleet.run("wisdom explain j --json").exits(0).json();
    assert_eq!(
        [0, 1].map(|at| format!("{} {}", coverage[at]["device"], coverage[at]["match"])),
        [r#""NVIDIA X" "exact""#, r#""Z" "other_device""#]
    );

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for route in ["1", "latest/files/k.wisdom", "latest/wisdom.tar.gz"] {
        let url = format!("{}/api/v1/releases/{route}", fleet.url);
        let tag = http.get(&url).send().await.unwrap().error_for_status().unwrap().headers()["etag"].clone();
        assert_eq!(http.get(&url).header("if-none-match", tag).send().await.unwrap().status(), 304);
    }
}

async fn a_kill_at_each_step_of_publishing_loses_nothing_and_shows_no_partial_release(storage: Storage) {
    let mut fleet = TestFleet::serving(storage, "").await;
    let import = |fleet: &TestFleet, value: i64| {
        ["k", "j"]
            .iter()
            .for_each(|key| fleet.scratch.write(&format!("in/{key}.wisdom"), foreign(key, "G", value)));
        fleet.run("wisdom merge in --import")
    };
    let from_the_store = |fleet: &TestFleet| {
        fleet.run(&format!("pull -o w --store {}", fleet.store())).exits(0);
        ["k", "j"]
            .map(|key| fleet.scratch.records(&format!("w/{key}.wisdom"))[0]["config"][0].as_i64().unwrap())
    };
    import(&fleet, 0).exits(0);
    for (step, value) in ["merged", "object", "head", "manifest", "file", "latest"].into_iter().zip(1..) {
        // A start repairs `latest/` through the same steps, so the kill is armed only afterwards.
        fleet.scratch.write("state/die-at", step);
        import(&fleet, value).exits(1);
        assert!(!fleet.coordinator.take().unwrap().0.wait().unwrap().success());
        std::fs::remove_file(fleet.scratch.path("state/die-at")).unwrap();
        let seen = from_the_store(&fleet);
        assert!(seen == [value; 2] || seen == [value - 1; 2], "{step}: {seen:?}");

        fleet.start("").await;
        // The start finishes the publishing unasked.
        let copied = format!("latest/ is up to date release={}", value + 1);
        eventually(step, async || fleet.scratch.read("log").contains(&copied).then_some(())).await;
        assert_eq!((from_the_store(&fleet), releases(&fleet)), ([value; 2], value as usize + 1), "{step}");
        assert_eq!(
            [fleet.winners("k").await, fleet.winners("j").await],
            [[format!("G 1 [{value}]")], [format!("G 1 [{value}]")]]
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and an S3 server"]
async fn two_coordinators_that_finish_studies_at_once_lose_no_record() {
    for in_folder in [false, true] {
        let mut fleet = TestFleet::new(Storage::shared_services());
        fleet.store_in_folder = in_folder;
        fleet.start("--allow-replay").await;
        let port = reserve_port();
        let _second = fleet.serve(port, "--allow-replay");
        fleet.scratch.recording("k.csv", [8, 1], bowl((5, 0)));
        let work = |n: usize| {
            fleet
                .work(&format!("--replay G{n}=k.csv --server http://127.0.0.1:{}", [fleet.port, port][n % 2]))
        };
        let _workers: Vec<_> = (0..12).map(work).collect();
        fleet.devices_join(12).await;
        fleet.finished(fleet.submit("k", 8, "")).await;
        eventually("latest/", async || (fleet.winners("k").await.len() == 12).then_some(())).await;
        let sizes: Vec<_> = (1..=releases(&fleet))
            .map(|n| pulled(&fleet, &format!("--release {n} --store {}", fleet.store())).lines().count())
            .collect();
        assert!(sizes.is_sorted_by(|a, b| a < b) && sizes.last() == Some(&13), "{sizes:?}");
    }
}

async fn a_backup_restores_and_a_cleanup_keeps_what_is_needed(storage: Storage) {
    let mut fleet = TestFleet::new(storage);
    fleet.store_in_folder = true;
    fleet.start("").await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    for rival in [1500, 900] {
        retune(&fleet, &device, "k", rival).await;
    }
    let waiting = fleet.submit("j", 10, "");
    let latest = pulled(&fleet, "");
    fleet.coordinator = None;

    let mut restored = TestFleet::new(storage);
    restored.store_in_folder = true;
    let mut script = String::from(r#"cp -R "$0/state" . && rm -r state/store/latest"#);
    if let Storage::Services { postgres, .. } = storage {
        let server = format!("-h 127.0.0.1 -p {postgres} -U postgres");
        script = format!(
            "pg_dump {server} -Fc {} | pg_restore {server} -d {} && {script}",
            fleet.name, restored.name
        );
    }
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .arg(fleet.scratch.path(""))
            .current_dir(restored.scratch.path(""))
            .status()
            .unwrap()
            .success()
    );
    restored.start("").await;
    eventually("the repair", async || {
        restored.object("latest/k.wisdom").await.filter(|text| *text == latest)
    })
    .await;

    let clean = |options: &str| -> Json {
        restored.run(&format!("wisdom cleanup --json --keep 1 {options}")).exits(0).json()
    };
    assert_eq!(clean("")["objects"], json!([]));
    let planned = clean("--keep-days 0 --dry-run");
    assert_eq!((releases(&restored), &clean("--keep-days 0"), releases(&restored)), (2, &planned, 1));
    // The first release's manifest and file, and the finished problem.
    assert_eq!((planned["objects"].as_array().unwrap().len(), pulled(&restored, "")), (3, latest));
    play(&restored, waiting, &[&FakeWorker::join(&restored, "1", "G", "1").await], |_, _, a| sound(a)).await;
}
