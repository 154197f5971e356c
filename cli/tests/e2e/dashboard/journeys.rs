//! What people do in a browser.

use rustix::process::Signal;
use serde_json::json;

use super::browser::{Browser, ENTER};
use super::*;

fn column(number: usize) -> String {
    format!(
        "[...document.querySelectorAll('#trials, .trials')[0].querySelectorAll('tbody tr:not([hidden])')].map(row => row.cells[{number}].textContent)"
    )
}

async fn sign_in(fleet: &TestFleet, path: &str) -> Browser {
    let browser = Browser::start(&fleet.scratch.path("")).await;
    browser.open(&format!("{}{path}", fleet.url)).await;
    browser.tab_to("#token").await;
    browser.press(&format!("{TOKEN}{ENTER}")).await;
    browser.shows("Sign out").await;
    browser
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn by_keyboard_one_signs_in_watches_a_job_filters_trials_and_downloads_wisdom() {
    let fleet = TestFleet::serving(Storage::Embedded, "--allow-replay").await;
    fleet.scratch.recording("k.csv", [150, 1], bowl((7, 0)));
    let job = fleet.submit("k", 150, "");
    let browser = sign_in(&fleet, &format!("/ui/jobs/{job}")).await;
    assert_eq!(browser.value("document.cookie").await, "");
    browser.shows("Waiting: no worker offers a device").await;
    browser.value("window.stays = true").await;
    browser.tab_to("a[href$='report.html']").await;

    let worker = fleet.work("--replay GPU=k.csv --replay-delay 0.1");
    browser.until("document.querySelector('progress')?.value % 100 > 0 && document.body.innerText.includes('about')").await;
    browser.shows("8.00×").await;
    assert_eq!(
        browser.value("[window.stays, document.activeElement.textContent]").await,
        json!([true, "Download report"])
    );

    browser.tab_to("a[href^='/ui/studies']").await;
    browser.press(ENTER).await;
    browser.shows("150 of 150 trials").await;
    assert_eq!(browser.value("document.querySelectorAll('figure svg').length").await, 4);
    assert_eq!(browser.value(&column(3)).await[0], "7");
    browser.tab_to("th a[href*='sort=-time']").await;
    browser.press(ENTER).await;
    browser.until(&format!("{}[0] == 149", column(3))).await;
    browser.tab_to("select[name=p0]").await;
    browser.press("42").await;
    browser.tab_to(".filters button").await;
    browser.press(ENTER).await;
    browser.shows("1 of 150 trials").await;
    assert_eq!(browser.value(&column(2)).await, json!(["36.00"]));

    fleet.finished(job).await;
    browser.tab_to("nav a[href$=wisdom]").await;
    browser.press(ENTER).await;
    browser.shows("tuned").await;
    browser.tab_to("a[href$='tar.gz']").await;
    browser.press(ENTER).await;
    eventually("the download", async || fleet.scratch.path("wisdom-1.tar.gz").exists().then_some(())).await;
    assert!(
        std::process::Command::new("tar")
            .args(["-xf", "wisdom-1.tar.gz"])
            .current_dir(fleet.scratch.path(""))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(fleet.scratch.records("k.wisdom")[0]["config"], json!([7, 0]));

    drop(worker);
    browser.open(&format!("{}/ui/jobs/{}", fleet.url, fleet.submit("other", 5, "--device absent"))).await;
    browser.click("form[action$=cancel] button").await;
    browser.shows("cancelled").await;
    browser.click("header button").await;
    browser.shows("An admin makes one").await;
    browser.assert_stayed_at(&fleet.url).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn markup_stays_text_on_every_page_and_the_report_stands_alone() {
    let (fleet, _workers) = planted(Storage::Embedded).await;
    let browser = sign_in(&fleet, "/").await;
    fleet.run("report -o report.html").exits(0);
    let is_text = async || {
        browser.shows(MARKUP).await;
        assert_eq!(browser.value("document.querySelectorAll('planted').length").await, 0);
    };
    for page in PAGES {
        browser.open(&format!("{}/ui/{page}", fleet.url)).await;
        is_text().await;
    }
    browser.assert_stayed_at(&fleet.url).await;

    browser.open(reqwest::Url::from_file_path(fleet.scratch.path("report.html")).unwrap().as_str()).await;
    is_text().await;
    browser.shows("Portability").await;
    browser.click("summary").await;
    browser.shows("tunefleet run").await;
    browser.click(".trials input").await;
    browser.press("A=2").await;
    for _ in 0..2 {
        browser.click(".trials th:nth-child(3) button").await;
    }
    assert_eq!(browser.value(&column(3)).await, json!(["2", "2"]));
    assert_eq!(browser.value(&column(4)).await, json!(["=1+1", MARKUP]));
    browser.assert_stayed_at("file://").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn tune_prints_an_address_that_signs_in_to_read() {
    let fleet = TestFleet::new(Storage::Embedded);
    fleet.scratch.recording("k.csv", [9, 1], bowl((3, 0)));
    let mut tune =
        fleet.in_background(fleet.command(&format!("tune --replay k.csv --dashboard={}", fleet.port)));
    eventually("its end", async || fleet.scratch.read("log").contains("until Ctrl-C").then_some(())).await;
    let log = fleet.scratch.read("log");
    let address = log.split_whitespace().find(|word| word.starts_with(&fleet.url)).unwrap();
    let browser = Browser::start(&fleet.scratch.path("")).await;
    browser.open(address).await;
    browser.shows("Sign out (read)").await;
    browser.click("a[href='/ui/jobs/1']").await;
    browser.shows("4.00×").await;
    browser.assert_stayed_at(&fleet.url).await;
    tune.signal(Signal::INT);
    assert!(tune.0.wait().unwrap().success());
}
