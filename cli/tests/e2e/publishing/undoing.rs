//! Taking back a job, a key or a release.

use super::*;

crate::fleet::on_both![
    jobs_and_keys_are_rolled_back_alone_and_hold_nothing_back,
    a_job_that_changed_the_parameters_is_rolled_back_whole,
    a_second_rollback_keeps_the_winners_that_are_held,
    a_removed_key_can_get_another_objective_and_a_removed_record_is_stale,
];

async fn jobs_and_keys_are_rolled_back_alone_and_hold_nothing_back(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("a", 1)], "", best_at(1, 10)).await;
    site.tune(&[kernel("a", 2), kernel("new", 1)], "", best_at(2, 20)).await;
    site.tune(&[kernel("a", 3), Kernel { size: 2, ..kernel("new", 1) }], "", best_at(3, 30)).await;
    site.tune(&[kernel("b", 1)], "", best_at(1, 40)).await;
    site.run("pull -o w").exits(0);

    assert_eq!(site.json("wisdom rollback --job 3")["changed"], 2);
    assert_eq!(site.records("latest"), ["a 1 G A=2,B=0 20.0", "b 1 G A=1,B=0 40.0", "new 1 G A=2,B=0 20.0"]);
    site.run("wisdom rollback --job 2").exits(0);
    assert_eq!(site.records("latest"), ["a 1 G A=1,B=0 10.0", "b 1 G A=1,B=0 40.0"]);
    site.run("wisdom rollback --job 2").exits(2).says("no record of job 2");
    assert_eq!(site.json("pull -o w --prune")["removed"], json!(["new.wisdom"]));

    assert_eq!(site.tune(&[kernel("b", 2)], "", best_at(2, 50)).await["release"], 7);
    site.run("wisdom rollback --key b").exits(0);
    site.run("wisdom rollback --key a 3").exits(0);
    assert_eq!(site.records("latest"), ["a 1 G A=3,B=0 30.0", "b 1 G A=1,B=0 40.0"]);
    site.run("wisdom rollback --key absent").exits(2).says("was not found");

    site.run("wisdom cleanup --keep 1 --keep-days 0").exits(0);
    site.run("wisdom rollback --job 4").exits(2).says("cleaned up");
    site.run("wisdom rollback").exits(2).says("no earlier release");
}

async fn a_job_that_changed_the_parameters_is_rolled_back_whole(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("k", 1), Kernel { size: 2, ..kernel("k", 1) }], "", best_at(1, 10)).await;
    site.tune(&[Kernel { second_parameter: "V", ..kernel("k", 2) }], "", best_at(2, 5)).await;
    assert_eq!(site.records("latest"), ["k 1 G A=2,V=0 5.0", "k 2 G A=1,V=0 null"]);
    site.run("wisdom rollback --job 2").exits(0);
    assert_eq!(site.json("wisdom diff 1 latest"), json!([]));
}

async fn a_second_rollback_keeps_the_winners_that_are_held(storage: Storage) {
    let site = Site::start(storage).await;
    for version in 1..=3 {
        site.tune(&[kernel("k", version)], "", best_at(version.into(), 10)).await;
    }
    site.run("wisdom rollback").exits(0);
    let held = site.tune(&[Kernel { size: 2, ..kernel("k", 3) }, kernel("j", 1)], "", best_at(3, 7)).await;
    assert_eq!([&held["withheld"], &held["release"]], [&json!("held"), &Json::Null]);
    assert!(!site.run("status").says("rollback --resume").stderr.contains("wrote"));
    site.run("wisdom rollback").exits(0);
    assert_eq!(site.records("latest"), ["k 1 G A=1,B=0 10.0"]);
    site.run("wisdom rollback --release 1").exits(2).says("wisdom rollback 1");
    site.run("wisdom rollback --resume").exits(0);
    assert_eq!(site.records("latest"), ["j 1 G A=3,B=0 7.0", "k 1 G A=1,B=0 10.0", "k 2 G A=3,B=0 7.0"]);
    assert_eq!(site.json("status")["release"], 6);
}

async fn a_removed_key_can_get_another_objective_and_a_removed_record_is_stale(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("k", 1)], "", best_at(1, 10)).await;
    site.run("submit k-1-1.json --maximize time").exits(2).says("tunefleet wisdom remove");
    site.run("wisdom remove k").exits(0);
    assert_eq!(site.tune(&[kernel("k", 1)], "--maximize time", best_at(1, 10)).await["outcome"], "all_good");

    let files = [1, 2].map(|size| Kernel { size, ..kernel("j", 1) }.write(&site.fleet)).join(" ");
    site.run(&format!("schedule add app {files}")).exits(0);
    site.finish(JobId(3), best_at(1, 10)).await;
    site.run("wisdom remove j --device H").exits(2).says("exactly `H`");
    site.run("wisdom remove j --device G --size 2").exits(0).says("the schedule `app` tunes `j` again");
    let again = site.finish(JobId(4), best_at(1, 10)).await;
    assert_eq!(
        (again["studies"].as_array().unwrap().len(), &again["studies"][0]["problem_size"][0]),
        (1, &json!(2))
    );
    assert_eq!(site.json("schedule show app")["stale"], json!([]));
}
