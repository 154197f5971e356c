//! Channels keep versions apart, and promotion brings them together.

use super::*;

crate::fleet::on_both![
    two_versions_stay_tuned_through_a_new_class_a_cron_time_and_a_rollback,
    a_branch_reuses_trials_and_is_promoted_by_release_job_or_key,
    a_promotion_reverts_nothing_and_lets_nothing_unverified_in,
    a_job_of_360_studies_makes_one_release_and_one_post,
    a_job_publishes_when_it_has_to_wait_and_compares_again_with_a_rival,
];

async fn two_versions_stay_tuned_through_a_new_class_a_cron_time_and_a_rollback(storage: Storage) {
    let site = Site::start(storage).await;
    let old = kernel("gemm", 1).write(&site.fleet);
    let new = Kernel { second_parameter: "V", ..kernel("gemm", 2) }.write(&site.fleet);
    let add = |cron: &[&str]| {
        for (channel, file) in [("production", &old), ("feature/v", &new)] {
            let mut command = site.fleet.command(&format!("schedule add app {file} --channel {channel}"));
            Ran::from(command.args(cron).output().unwrap()).exits(0);
        }
    };
    add(&[]);
    let schedules = site.fleet.client.in_channel("production".parse().unwrap()).schedules().await.unwrap();
    let old_problem = schedules[0].schedule.submission.entries[0].problem;
    let outcome = |shard: &Shard, a| best_at(if shard.problem == old_problem { 1 } else { 2 }, 10)(a);
    site.work_until(2, &[&site.device], outcome).await;
    let newcomer = FakeWorker::join(&site.fleet, "2", "H", "1").await;
    let both = [&site.device, &newcomer];
    site.work_until(4, &both, outcome).await;
    let in_production = ["gemm 1 G A=1,B=0 10.0", "gemm 1 H A=1,B=0 10.0"];
    let in_branch = ["gemm 1 G A=2,V=0 10.0", "gemm 1 H A=2,V=0 10.0"];
    assert_eq!(
        [site.records("production@latest"), site.records("feature/v@latest")],
        [in_production, in_branch]
    );

    // The expression names one second a year.
    let moment = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    add(&["--cron", &moment.strftime("%S %M %H %d %m *").to_string()]);
    site.work_until(6, &both, outcome).await;
    assert_eq!(
        [site.records("production@latest"), site.records("feature/v@latest")],
        [in_production, in_branch]
    );

    site.run("wisdom rollback 1 --channel feature/v").exits(0).says("removed");
    assert_eq!(
        [site.records("production@latest"), site.records("feature/v@latest")],
        [&in_production[..], &in_branch[..1]]
    );
    site.work_until(7, &both, outcome).await;
    assert_eq!(site.json("status")["withheld"], "held");
    site.run("wisdom rollback --resume --channel feature/v").exits(0);
    assert_eq!(
        [site.records("production@latest"), site.records("feature/v@latest")],
        [in_production, in_branch]
    );

    assert_eq!(site.fleet.object("latest/gemm.wisdom").await, None);
    assert!(
        site.fleet.object("channels/production/latest/gemm.wisdom").await.unwrap().contains(r#"["A","B"]"#)
    );
    site.run(&format!("pull -o w --channel feature/v --store {}", site.fleet.store())).exits(0);
    assert_eq!(site.fleet.scratch.records("w/gemm.wisdom").len(), 2);
    site.run("pull -o w --channel typo").exits(2).says("of the channel `typo` was not found");
}

async fn a_branch_reuses_trials_and_is_promoted_by_release_job_or_key(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("a", 1), kernel("b", 1), kernel("c", 1)], "", best_at(1, 10)).await;
    let branch =
        site.tune(&[kernel("a", 1), kernel("b", 2), kernel("c", 2)], "--channel x", best_at(1, 8)).await;
    assert_eq!([0, 1].map(|at| branch["studies"][at]["reused"].clone()), [4, 0]);
    assert_eq!((&branch["channel"], &branch["release"]), (&json!("x"), &json!(1)));
    let times = || {
        site.records("latest")
            .iter()
            .map(|record| record.rsplit(' ').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(times(), "10.0 10.0 10.0");

    assert_eq!(site.json("wisdom promote --from x --to default --key b")["release"], 2);
    assert_eq!(times(), "10.0 8.0 10.0");
    site.run("wisdom promote --from x --to default --key none").exits(2).says("no key `none`");

    let trial = site.tune(&[kernel("c", 3)], "--channel x --no-publish", best_at(2, 4)).await;
    assert_eq!([&trial["release"], &trial["studies"][0]["wisdom"]], [&Json::Null; 2]);
    assert_eq!(site.records("x@latest")[2], "c 1 G A=1,B=0 8.0");
    site.run("wisdom promote --job 3 --to default").exits(0);
    assert_eq!(times(), "10.0 8.0 4.0");
    site.run("wisdom promote --from x --to default --release 1").exits(0).says("c 1 on G is 100.0% slower");
    assert_eq!(times(), "8.0 8.0 8.0");
}

async fn a_promotion_reverts_nothing_and_lets_nothing_unverified_in(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("a", 1), kernel("b", 1)], "", best_at(1, 10)).await;
    site.run("wisdom promote --from default --to x").exits(0);
    site.tune(&[kernel("a", 2)], "", best_at(2, 5)).await;
    let unverified = |a| match best_at(3, 2)(a) {
        Outcome::Ok(timing) => Outcome::Ok(tunefleet_shared::trial::Timing { verified: false, ..timing }),
        failure => failure,
    };
    assert_eq!(site.tune(&[kernel("b", 2)], "", unverified).await["studies"][0]["wisdom"], Json::Null);
    site.tune(&[kernel("b", 2)], "--channel x --force", unverified).await;
    assert!(site.run("wisdom diff --channel x").exits(0).stdout.contains("UNVERIFIED"));
    assert!(site.run("wisdom explain b --channel x").exits(0).stdout.contains("UNVERIFIED"));
    site.run("pull -o w --channel x").exits(0).says("1 unverified record");

    site.run("wisdom promote --from x --to default")
        .exits(0)
        .says("has retuned it since")
        .says("it is unverified");
    assert_eq!(site.records("latest"), ["a 1 G A=2,B=0 5.0", "b 1 G A=1,B=0 10.0"]);
    site.run("wisdom promote --from x --to default --force").exits(0);
    assert_eq!(site.records("latest"), ["a 1 G A=2,B=0 5.0", "b 1 G A=3,B=0 2.0"]);
}

async fn a_job_of_360_studies_makes_one_release_and_one_post(storage: Storage) {
    let site = Site::start(storage).await;
    let others = [
        FakeWorker::join(&site.fleet, "2", "H", "1").await,
        FakeWorker::join(&site.fleet, "3", "I", "1").await,
    ];
    for (key, size) in (0..40).flat_map(|key| (1..=3).map(move |size| (format!("k{key}"), size))) {
        site.fleet.scratch.write(&format!("app/{key}-{size}.json"), capture(&key, size, [2, 1]).to_string());
    }
    site.run("submit app --name nightly").exits(0);
    site.work_until(1, &[&site.device, &others[0], &others[1]], |_, a| best_at(1, 10)(a)).await;
    let job = site.json("status");
    assert_eq!(
        [&job["name"], &job["release"], &job["counts"]["faster"]],
        [&json!("nightly"), &json!(1), &json!(360)]
    );
    assert_eq!((site.json("wisdom history").as_array().unwrap().len(), site.records("1").len()), (1, 360));
    // Posts go out in order, so one that follows shows that there are no more.
    site.run("wisdom remove k0").exits(0);
    let releases = || {
        site.posts.lock().unwrap().iter().map(|post| post["manifest"]["release"].clone()).collect::<Vec<_>>()
    };
    eventually("the next post", async || releases().contains(&json!(2)).then_some(())).await;
    assert_eq!(releases(), [1, 2]);

    site.run("report -o report.html").exits(0);
    assert!(site.fleet.scratch.read("report.html").len() < 2_000_000);
}

async fn a_job_publishes_when_it_has_to_wait_and_compares_again_with_a_rival(storage: Storage) {
    let site = Site::start(storage).await;
    let idle = FakeWorker::join(&site.fleet, "2", "H", "1").await;
    let slow_job = site.submit(&[kernel("k", 1)], "--max-evals 2 -s exhaustive");
    while site.fleet.client.job(slow_job).await.unwrap().studies.iter().all(|study| study.finals().is_none())
    {
        site.device.answer(&site.device.lease().await, |a| ok(10 - a)).await;
    }
    site.tune(&[kernel("k", 1)], "--device G", |a| ok(10 - a)).await;
    assert_eq!(site.records("latest"), ["k 1 G A=3,B=0 7.0"]);

    // The first job's winner, A=1, has never met A=3.
    site.fleet.client.leave(idle.slot).await.unwrap();
    let rematch = site.device.lease().await;
    assert!(values(&rematch).contains(&3));
    site.device.answer(&rematch, |a| ok(10 - a)).await;
    let job =
        eventually("its release", async || Some(site.json("status 1")).filter(|job| job["release"] == 1))
            .await;
    assert_eq!(
        (&job["state"], site.records("latest")),
        (&json!("running"), vec!["k 1 G A=3,B=0 7.0".to_owned()])
    );
}
