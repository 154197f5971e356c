//! A slower kernel is reported, and can be kept out.

use std::process::Command;

use super::*;

crate::fleet::on_both![
    a_regression_shows_everywhere,
    a_gate_publishes_all_or_nothing_and_a_wait_has_a_deadline,
    the_ci_script_of_the_manual_fails_on_a_regression_and_else_promotes_and_pins,
];

async fn a_regression_shows_everywhere(storage: Storage) {
    let site = Site::start(storage).await;
    let file = kernel("k", 1).write(&site.fleet);
    site.run(&format!("schedule add app {file}")).exits(0);
    site.finish(JobId(1), best_at(1, 10)).await;
    site.fleet.client.leave(site.device.slot).await.unwrap();
    let new_driver = FakeWorker::join(&site.fleet, "1", "G", "2").await;
    site.work_until(2, &[&new_driver], |_, a| best_at(1, 100)(a)).await;

    let status = site.run("status").exits(0).says("900.0% slower");
    assert!(status.stdout.contains("1 slower") && !status.stdout.contains("2.00x"), "{}", status.stdout);
    assert!(site.run("status --all").stdout.contains("1 slower"));
    assert_eq!(site.json("wisdom diff")[0]["change_percent"], 900.0);
    assert_eq!(site.post("regression").await["studies"][0]["change_percent"], 900.0);
    assert!(site.metrics().await.contains(r#"tunefleet_slower_studies{channel="default"} 1"#));
    for page in ["jobs/2", "wisdom", "releases/2", "kernel?key=k", "compare?old=1&new=2"] {
        let text = crate::dashboard::text_of(&site.fleet, page).await;
        assert!(text.contains("Slower|1|") && text.contains("+900% slower"), "{page}: {text}");
    }
}

async fn a_gate_publishes_all_or_nothing_and_a_wait_has_a_deadline(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("k", 1)], "", best_at(1, 100)).await;
    let refused =
        site.tune(&[kernel("k", 2), kernel("new", 1)], "--fail-if-slower 5%", best_at(1, 106)).await;
    assert_eq!([&refused["withheld"], &refused["release"]], [&json!("slower"), &Json::Null]);
    site.run("status 2 --watch").exits(1).says("nothing is published").says("1 winner");
    assert_eq!(site.records("latest"), ["k 1 G A=1,B=0 100.0"]);
    assert_eq!(site.tune(&[kernel("k", 3)], "--fail-if-slower 5", best_at(1, 105)).await["release"], 2);
    site.run("status 3 --watch").exits(0);

    site.run("submit k-1-3.json --fail-if-slower 0.05").exits(2).says("0.05% or 5%");
    site.run("submit k-1-3.json --device Absent --wait --deadline 0.2s").exits(1).says("by the deadline");
    assert_eq!(site.json("status")["state"], "running");
}

async fn the_ci_script_of_the_manual_fails_on_a_regression_and_else_promotes_and_pins(storage: Storage) {
    let site = Site::start(storage).await;
    let _worker = site.fleet.work("--allow-host-code --state worker");
    let write_kernel = |time: &str| {
        site.fleet
            .scratch
            .write("kernels/k.c", format!("float k(int *out) {{ *out = 1; return {time} / A; }}"));
    };
    site.fleet.scratch.write("kernels/k.toml", crate::winners::timed_problem("[1, 2]"));
    write_kernel("100.0");
    site.run("submit kernels --channel production --wait").exits(0);
    let token = site.run("token create ci --role submit --channel ci/* --channel production").exits(0).stdout;

    let manual = include_str!("../../../../docs/channels.md");
    let script = manual.split("```bash\n").nth(1).unwrap().split("```").next().unwrap();
    let pipeline = |commit: &str| -> Ran {
        let program = site.fleet.command("");
        let folder = std::path::Path::new(program.get_program()).parent().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", script]).current_dir(site.fleet.scratch.path(""));
        shell.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        shell.env("TUNEFLEET_TOKEN", token.trim()).env("BRANCH", "feature/x").env("COMMIT", commit);
        shell.output().unwrap().into()
    };
    let time_in = |release| site.records(release)[0].rsplit(' ').next().unwrap().to_owned();
    write_kernel("112.0");
    pipeline("1111").exits(1).says("12.0% slower");
    assert_eq!(
        (time_in("production@latest"), site.fleet.scratch.path("wisdom").exists()),
        ("50.0".into(), false)
    );
    write_kernel("80.0");
    pipeline("2222").exits(0);
    assert_eq!([time_in("production@latest"), time_in("production@build-2222")], ["40.0"; 2]);
    assert_eq!(site.fleet.scratch.records("wisdom/k.wisdom")[0]["time"], 40.0);
}
