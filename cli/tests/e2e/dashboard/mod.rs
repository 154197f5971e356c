//! The dashboard and the report.

mod browser;
mod journeys;

use reqwest::{RequestBuilder, StatusCode};
use serde_json::json;
use tunefleet_shared::wire::JobId;

use crate::fleet::on_both;
use crate::fleet::test_fleet::*;
use crate::support::*;

on_both![actions_need_a_role_and_our_own_origin, pages_show_what_was_measured];

const MARKUP: &str = "</title></svg><planted>\"'&amp;";
const PAGES: [&str; 9] = [
    "jobs",
    "jobs/1",
    "studies/1",
    "fleet",
    "wisdom",
    "releases/1",
    "schedules",
    "log",
    "compare?old=1&new=1",
];

fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

fn post(fleet: &TestFleet, route: &str, form: &str) -> RequestBuilder {
    let request = http().post(format!("{}/ui/{route}", fleet.url)).body(form.to_owned());
    request.header("content-type", "application/x-www-form-urlencoded")
}

async fn cookie(fleet: &TestFleet, token: &str) -> String {
    let form = format!("token={token}&next=https://elsewhere.invalid/ui/");
    let response = post(fleet, "sign-in", &form).header("origin", &fleet.url).send().await.unwrap();
    assert_eq!(response.headers()["location"], "/ui/jobs");
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    assert!(
        cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax") && !cookie.contains(token),
        "{cookie}"
    );
    cookie.split(';').next().unwrap().to_owned()
}

async fn get(fleet: &TestFleet, cookie: &str, page: &str) -> (StatusCode, String) {
    let response =
        http().get(format!("{}/ui/{page}", fleet.url)).header("cookie", cookie).send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}

/// The text of a page, with `|` between its pieces.
fn text(page: &str) -> String {
    let pieces = page
        .split('<')
        .filter_map(|piece| Some(piece.split_once('>')?.1.trim()).filter(|own| !own.is_empty()));
    pieces.collect::<Vec<_>>().join("|")
}

/// The text of a page as an admin sees it.
pub(crate) async fn text_of(fleet: &TestFleet, page: &str) -> String {
    let (status, page) = get(fleet, &cookie(fleet, TOKEN).await, page).await;
    assert_eq!(status, 200, "{page}");
    text(&page)
}

/// A finished job with markup in its key, its file's name, a device's name, a value and a log.
/// One device is best at `A` = 1 and the other at 2, and both fail at 3.
async fn planted(storage: Storage) -> (TestFleet, Process) {
    let fleet = TestFleet::serving(storage, "--allow-replay").await;
    let mut problem = capture(MARKUP, 1, [4, 1]);
    problem["config_space"]["parameters"][1] =
        json!({"name": "B", "values": [MARKUP, "=1+1"], "default": MARKUP});
    fleet.scratch.write("<planted>.json", problem.to_string());
    for (file, times) in [("a.csv", [8, 2, 3]), ("b.csv", [8, 4, 1])] {
        let mut csv = csv::Writer::from_path(fleet.scratch.path(file)).unwrap();
        csv.write_record(["A", "B", "status", "time_ms", "reason"]).unwrap();
        for (a, (b, extra)) in (0..4).flat_map(|a| [(MARKUP, 0), ("=1+1", 1)].map(|b| (a, b))) {
            let time = times.get(a).map(|time| time + extra);
            let reason = time.map_or(format!("line {extra}: {MARKUP}"), |_| String::new());
            csv.serialize((a, b, time.map_or("compile_error", |_| "ok"), time, reason)).unwrap();
        }
    }
    let workers = fleet.work(&format!("--replay {MARKUP}=a.csv --replay Other=b.csv"));
    fleet.devices_join(2).await;
    fleet.run("submit <planted>.json --wait").exits(0);
    fleet.run(&format!("schedule add {MARKUP} <planted>.json")).exits(0);
    (fleet, workers)
}

async fn pages_show_what_was_measured(storage: Storage) {
    let (fleet, _workers) = planted(storage).await;
    let cookie = cookie(&fleet, TOKEN).await;
    let shows = async |page: &str, expected: &[&str]| {
        let (status, page) = get(&fleet, &cookie, page).await;
        assert!(status == 200 && !page.contains("<planted"), "{page}");
        let text = text(&page);
        expected.iter().for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
    };
    for page in PAGES.iter().chain(&[
        "jobs/1/report.html",
        "studies/1?page=99&sort=m9&p7=x",
        "wisdom?page=18446744073709551615",
    ]) {
        shows(page, &["&lt;planted&gt;"]).await;
    }
    shows("jobs/1", &["2.000 ms|4.00×", "1.000 ms|8.00×", "|its own|+50%|Other (simulated)|+300%|its own"])
        .await;
    shows(
        "studies/1",
        &[
            "Simulated:",
            "2 of the trials:|compile_error",
            "tunefleet run '&lt;planted&gt;.json' --size 1 --config",
        ],
    )
    .await;
    shows("studies/1", &["Parameters together", "|2.000 ms: A=1,B=&lt;"]).await;
    shows("studies/1?status=compile_error", &["2 of 8 trials"]).await;
    shows("releases/1", &["|added|"]).await;
    fleet.scratch.recording("c.csv", [1, 1], bowl((0, 0)));
    fleet.run(&format!("schedule pause {MARKUP}")).exits(0);
    let _newcomer = fleet.work("--replay Third=c.csv --state third");
    fleet.devices_join(3).await;
    shows("wisdom", &["Faster|2", "Third (simulated)", "tuned|2.000 ms|tuned|1.000 ms|falls back|to Other"])
        .await;
    shows("wisdom?find=absent", &["Nothing fits"]).await;
    shows("schedules", &["paused"]).await;
    shows("releases", &["Release 1", "published 2 winners of job 1"]).await;
    let key: String = MARKUP.bytes().map(|byte| format!("%{byte:02x}")).collect();
    shows(&format!("kernel?key={key}"), &["+300%", "release 1: 2.000 ms, A=1"]).await;

    let csv = get(&fleet, &cookie, "studies/1/trials.csv?p0=0&sort=-time").await.1;
    assert!(
        csv.starts_with("A,B,status,time_ms,simulated\n0,'=1+1,ok,9,true\n") && csv.lines().count() == 3,
        "{csv}"
    );
    for missing in ["studies/9", "jobs/9", "releases/9", "releases/1/files/%3Cplanted%3E", "nothing"] {
        let (status, page) = get(&fleet, &cookie, missing).await;
        assert!(status == 404 && page.contains("was not found") && !page.contains("<planted"), "{page}");
    }
}

async fn actions_need_a_role_and_our_own_origin(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let job = fleet.submit("k", 4, "");
    fleet.run("schedule add weekly job.json").exits(0);
    let [read, submit, work] = ["read", "submit", "work"]
        .map(|role| fleet.run(&format!("token create --role {role}")).stdout.trim().to_owned());
    let send = async |request: RequestBuilder| request.send().await.unwrap().status().as_u16();
    let own = |route: &str, form: &str, cookie: &str| {
        post(&fleet, route, form).header("origin", &fleet.url).header("cookie", cookie)
    };
    assert_eq!(
        [
            send(own("sign-in", "token=unknown", "")).await,
            send(own("sign-in", &format!("token={work}"), "")).await
        ],
        [401, 403]
    );
    for page in
        PAGES.iter().chain(&["studies/1/trials.csv", "jobs/1/report.html", "releases/1/wisdom.tar.gz"])
    {
        assert_eq!(get(&fleet, "", page).await.0, StatusCode::SEE_OTHER, "{page}");
    }

    let (reader, submitter) = (cookie(&fleet, &read).await, cookie(&fleet, &submit).await);
    let (cancel, pause) = (format!("job={job}"), "name=weekly&verb=Pause");
    assert!(
        !get(&fleet, &reader, "jobs/1").await.1.contains("Cancel job")
            && get(&fleet, &submitter, "jobs/1").await.1.contains("Cancel job")
    );
    let foreign = || post(&fleet, "cancel", &cancel).header("cookie", &submitter);
    for refused in [
        own("cancel", &cancel, &reader),
        own("schedule", pause, &reader),
        own("end-quarantine", "uuid=x", &submitter),
        foreign(),
        foreign().header("origin", "http://127.0.0.1:1"),
        foreign().header("origin", &fleet.url).header("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(send(refused).await, 403);
    }
    assert_eq!(
        send(http().get(format!("{}/api/v1/jobs", fleet.url)).header("cookie", &submitter)).await,
        401
    );
    let state = async || {
        (
            fleet.client.job(JobId(1)).await.unwrap().job.state.to_string(),
            fleet.client.schedules().await.unwrap()[0].paused,
        )
    };
    assert_eq!(state().await, ("running".into(), false));
    assert_eq!(
        [send(own("schedule", pause, &submitter)).await, send(own("cancel", &cancel, &submitter)).await],
        [303; 2]
    );
    assert_eq!(state().await, ("cancelled".into(), true));

    send(own("sign-out", "", &submitter)).await;
    fleet.run("token revoke 2").exits(0);
    for ended in [submitter, reader] {
        assert_eq!(get(&fleet, &ended, "jobs").await.0, StatusCode::SEE_OTHER);
    }
}

#[tokio::test]
async fn a_device_that_cannot_run_a_kernel_has_a_blank_cell() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let _processor = fleet.work("--allow-host-code --state worker");
    let _card = crate::fleet::fake_worker::FakeWorker::join(&fleet, "1", "Card", "1").await;
    fleet.scratch.write("k.c", "float k(int *out) { *out = 1; return 0.02 / A; }");
    fleet.scratch.write("k.toml", crate::winners::timed_problem("[1, 2]"));
    fleet.run("submit k.toml --wait").exits(0);
    let page = text_of(&fleet, "wisdom").await;
    assert!(page.contains("tuned|10.00 µs") && !page.contains("falls back"), "{page}");
}

#[test]
fn a_study_is_shown_by_its_objective() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [5, 2], bowl((3, 1)));
    scratch.run("tune --replay k.csv --state state --maximize time").exits(0);
    scratch.run("report --state state -o r.html").exits(0);
    let report = text(&scratch.read("r.html"));
    assert!(report.contains("Best so far|5.000 time from evaluation 1 of 10"), "{report}");
}

#[test]
fn a_report_comes_from_a_state_folder() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [5, 2], bowl((3, 1)));
    scratch.run("tune --replay k.csv --state state").exits(0);
    assert_eq!(scratch.run("report --state state -o out/r.html --json").exits(0).json()["job"], 1);
    let report = text(&scratch.read("out/r.html"));
    assert!(report.contains("Speed-up|5.00×") && report.contains("9 of 10 beat the default"), "{report}");
    scratch.run("report 7 --state state -o r.html").exits(2).says("job 7 was not found");
}
