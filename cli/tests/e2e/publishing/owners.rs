//! Who has done what, and what a limited token may do.

use super::*;

crate::fleet::on_both![jobs_schedules_and_releases_name_their_token, a_limited_token_changes_only_its_own];

fn token(site: &Site, name: &str, options: &str) {
    site.fleet.scratch.write(name, site.run(&format!("token create {name} {options}")).exits(0).stdout);
}

async fn jobs_schedules_and_releases_name_their_token(storage: Storage) {
    let site = Site::start(storage).await;
    token(&site, "teamA", "--role submit");
    token(&site, "teamB", "--role submit");
    let job = site.tune(&[kernel("k", 1)], "--token-file teamA", best_at(1, 10)).await;
    assert_eq!([&job["name"], &job["owner"]], ["k", "teamA (token 2)"]);
    assert_eq!(site.json("wisdom history")[0]["causes"][0]["owner"], "teamA (token 2)");

    site.submit(&[kernel("k", 1)], "--device Absent --token-file teamA");
    site.run("cancel 2 --token-file teamB").exits(0);
    site.run("schedule add nightly k-1-1.json --token-file teamA").exits(0);
    let replaced =
        site.run("schedule add nightly k-1-1.json --token-file teamB").exits(0).says("added by teamA");
    assert!(replaced.stdout.contains("is replaced"));
    let schedule = &site.json("schedule list")[0];
    assert_eq!([&schedule["owner"], &schedule["problems"][0]["key"]], ["teamB (token 3)", "k"]);
    let log = site.json("log");
    let lines: Vec<_> =
        (0..3).map(|at| format!("{} {}", log[at]["owner"], log[at]["action"]).replace('"', "")).collect();
    assert_outcomes(
        &lines,
        &[
            "teamB (token 3) replaced the schedule `nightly` of teamA",
            "teamA (token 2) added",
            "teamB (token 3) cancelled job 2",
        ],
    );
}

async fn a_limited_token_changes_only_its_own(storage: Storage) {
    let site = Site::start(storage).await;
    token(&site, "team", "--role admin --channel a/* --max-priority 5 --expires 2999-01-01");
    site.tune(&[kernel("k", 1)], "", best_at(1, 10)).await;
    site.submit(&[kernel("k", 1)], "--device Absent");
    site.run("schedule add theirs k-1-1.json").exits(0);
    let as_team = |line: &str| site.run(&format!("{line} --token-file team"));
    for line in [
        "submit k-1-1.json",
        "submit k-1-1.json --channel ab",
        "cancel 2",
        "retry 1",
        "schedule add theirs k-1-1.json",
        "schedule pause theirs",
        "schedule run theirs --all",
        "wisdom promote --job 1 --to default",
        "wisdom rollback 1",
    ] {
        as_team(line).exits(2).says("may change only these channels: a/*");
    }
    as_team("submit k-1-1.json --channel a/1 --priority 6").exits(2).says("at most 5");
    as_team("schedule add own k-1-1.json --channel a/1 --priority 6").exits(2).says("at most 5");
    as_team("token create --role admin").exits(2).says("without limits");
    for line in [
        "submit k-1-1.json --channel a/1 --priority 5",
        "cancel 3",
        "wisdom promote --from default --to a/1",
        "pull -o w",
    ] {
        as_team(line).exits(0);
    }

    site.run("token create --role read --channel a").exits(2).says("does not");
    site.run("token create --role read --expires 2001-01-01").exits(2).says("expired already");
    site.run("token create --role read --expires 30").exits(2).says("no expiry");
    token(&site, "brief", "--role read --expires 1s");
    let refusal = eventually("its end", async || {
        Some(site.run("status --token-file brief")).filter(|ran| ran.code != Some(0))
    })
    .await;
    refusal.says("expired");
    let listed = site.json("token list");
    assert_eq!(
        [&listed[1]["limits"]["expires"], &listed[2]["expired"]],
        [&json!("2999-01-02T00:00:00Z"), &json!(true)]
    );
}
