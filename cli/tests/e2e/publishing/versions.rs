//! An older version of a kernel never undoes a newer one.

use super::*;

crate::fleet::on_both![
    an_old_schedule_leaves_a_newer_kernel_alone_until_that_is_rolled_back,
    a_job_that_ends_late_does_not_undo_a_newer_version,
];

async fn an_old_schedule_leaves_a_newer_kernel_alone_until_that_is_rolled_back(storage: Storage) {
    let site = Site::start(storage).await;
    let [old, other] = [kernel("k", 1), kernel("other", 1)].map(|kernel| kernel.write(&site.fleet));
    site.run(&format!("schedule add weekly {old} {other}")).exits(0);
    site.finish(JobId(1), best_at(1, 10)).await;
    let due = || site.json("schedule run weekly --all --dry-run")["stale"].as_array().unwrap().len();
    assert_eq!(due(), 2);

    let new = kernel("k", 2).write(&site.fleet);
    site.run(&format!("submit {new}")).exits(0).says("the schedule `weekly` has another version of `k`");
    site.finish(JobId(2), best_at(2, 5)).await;
    assert_eq!((due(), &site.json("schedule show weekly")["problems"][0]["superseded"]), (1, &json!(true)));
    site.run("schedule list").says("leaves out k");
    site.run("wisdom rollback --job 2").exits(0);
    assert_eq!(due(), 2);

    // A promoted version counts as well, and other parameters count at every size.
    site.tune(&[Kernel { size: 2, second_parameter: "V", ..kernel("k", 3) }], "--channel x", best_at(3, 2))
        .await;
    site.run("wisdom promote --from x --to default").exits(0).says("k 1 on G is dropped");
    assert_eq!(due(), 1);
    assert_eq!(site.json(&format!("schedule add weekly {old}"))["state"], "replaced");
    site.finish(JobId(4), best_at(1, 10)).await;
    assert_eq!(site.records("latest")[..2], ["k 1 G A=1,B=0 10.0", "k 2 G A=3,B=0 null"]);
}

async fn a_job_that_ends_late_does_not_undo_a_newer_version(storage: Storage) {
    let site = Site::start(storage).await;
    let late = site.submit(&[kernel("k", 1)], "--device H");
    site.tune(&[Kernel { second_parameter: "V", ..kernel("k", 2) }], "--device G", best_at(2, 5)).await;
    let newcomer = FakeWorker::join(&site.fleet, "2", "H", "1").await;
    site.work_until(2, &[&newcomer], |_, a| best_at(1, 10)(a)).await;
    site.run(&format!("status {late} --watch")).exits(1).says("a newer version of this kernel");
    assert_eq!(site.records("latest"), ["k 1 G A=2,V=0 5.0"]);
}
