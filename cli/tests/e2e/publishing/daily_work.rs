//! Seeing failures, trying again, and taking a device out of service.

use tunefleet_shared::trial::FailureKind;

use super::*;

crate::fleet::on_both![
    a_failed_job_says_so_and_only_what_failed_is_retried,
    a_drained_device_finishes_its_shard_and_gets_no_more
];

async fn a_failed_job_says_so_and_only_what_failed_is_retried(storage: Storage) {
    let site = Site::start(storage).await;
    let files = ["j", "k"].map(|key| kernel(key, 1).write(&site.fleet)).join(" ");
    site.run(&format!("schedule add app {files}")).exits(0);
    let job = site.finish(JobId(1), |_| failed(FailureKind::CompileError)).await;
    assert_eq!([&job["outcome"], &job["counts"]["failed"]], [&json!("all_failed"), &json!(2)]);
    for line in ["status", "status --all", "schedule list", "schedule show app"] {
        assert!(site.run(line).exits(0).stdout.contains("finished, all failed"), "{line}");
    }
    for page in ["jobs", "jobs/1", "wisdom", "schedules"] {
        assert!(
            crate::dashboard::text_of(&site.fleet, page).await.contains("finished, all failed"),
            "{page}"
        );
    }
    let metrics = site.metrics().await;
    for line in [
        r#"finished_jobs{channel="default",outcome="all_failed"} 1"#,
        r#"schedule_failed_studies{channel="default",schedule="app"} 2"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }

    site.run("schedule run app --failed").exits(0).says("started job 2");
    let lucky = site.device.lease().await;
    site.device.answer(&lucky, best_at(1, 10)).await;
    eventually("the job", async || {
        if let Some(shard) = site.device.ask(&[]).await {
            site.device
                .answer(&shard, |a| {
                    if shard.problem == lucky.problem {
                        best_at(1, 10)(a)
                    } else {
                        failed(FailureKind::CompileError)
                    }
                })
                .await;
        }
        (site.fleet.client.job(JobId(2)).await.unwrap().job.state == JobState::Finished).then_some(())
    })
    .await;
    assert_eq!(site.json("status")["outcome"], "some_failed");
    site.run("retry 2").exits(0);
    let retried = site.finish(JobId(3), best_at(1, 10)).await;
    assert_eq!([&retried["outcome"], &retried["counts"]["studies"]], [&json!("all_good"), &json!(1)]);
    assert_eq!((site.records("latest").len(), &site.json("schedule show app")["failed"]), (2, &json!([])));
    site.run("retry 3").exits(2).says("has failed");
}

async fn a_drained_device_finishes_its_shard_and_gets_no_more(storage: Storage) {
    let site = Site::start(storage).await;
    let job = site.submit(&[kernel("k", 1)], "");
    let shard = site.device.lease().await;
    site.run("devices --drain absent").exits(2).says("was not found");
    assert_eq!(site.json("devices --drain 1")[0]["drained"], true);
    assert_eq!(site.device.heartbeat(&[shard.lease]).await.revoked, []);
    site.device.answer(&shard, best_at(1, 10)).await;
    assert!(site.device.ask(&[]).await.is_none());
    assert!(site.json("status")["studies"][0]["trials"].as_u64().unwrap() > 0);
    site.run("devices --release 1").exits(0);
    assert_eq!(site.finish(job, best_at(1, 10)).await["outcome"], "all_good");
}
