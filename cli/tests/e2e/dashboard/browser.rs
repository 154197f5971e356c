//! Headless Chromium, through WebDriver. It can resolve no name, so it reaches only loopback.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value as Json, json};

use crate::fleet::test_fleet::eventually;
use crate::ports::reserve_port;

pub(super) const TAB: &str = "\u{e004}";
pub(super) const ENTER: &str = "\u{e007}";

pub(super) struct Browser {
    driver: Child,
    url: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub(super) async fn start(downloads: &Path) -> Self {
        let (port, profile) = (reserve_port(), tempfile::tempdir().unwrap());
        let mut driver = Command::new("chromedriver");
        driver
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path())
            .stdout(Stdio::null())
            .process_group(0);
        let url = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { driver: driver.spawn().unwrap(), url, _profile: profile };
        let options = json!({
            "args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", "--window-size=1280,900",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            "prefs": {"download.default_directory": downloads},
        });
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"}});
        eventually("chromedriver", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn try_call(&self, route: &str, body: Json) -> Result<Json, Json> {
        let response = super::http().post(format!("{}{route}", self.url)).json(&body).send().await.unwrap();
        let (is_ok, value) =
            (response.status().is_success(), response.json::<Json>().await.unwrap()["value"].take());
        if is_ok { Ok(value) } else { Err(value) }
    }

    async fn call(&self, route: &str, body: Json) -> Json {
        self.try_call(route, body.clone())
            .await
            .unwrap_or_else(|error| panic!("{body}: {}", error["message"]))
    }

    pub(super) async fn open(&self, url: &str) {
        self.call("/url", json!({"url": url})).await;
    }

    pub(super) async fn value(&self, expression: &str) -> Json {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// It outlasts a change of page.
    pub(super) async fn until(&self, expression: &str) {
        let script = json!({"script": format!("return Boolean({expression})"), "args": []});
        eventually(expression, async || {
            self.try_call("/execute/sync", script.clone()).await.ok().filter(|own| own == true)
        })
        .await;
    }

    pub(super) async fn shows(&self, text: &str) {
        self.until(&format!(
            "document.readyState == 'complete' && document.body.innerText.includes({})",
            json!(text)
        ))
        .await;
    }

    pub(super) async fn click(&self, selector: &str) {
        let element = self.call("/element", json!({"using": "css selector", "value": selector})).await;
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/click"), json!({})).await;
    }

    pub(super) async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        )
        .await;
    }

    pub(super) async fn tab_to(&self, selector: &str) {
        for _ in 0..100 {
            if self.value(&format!("document.activeElement.matches({})", json!(selector))).await == true {
                return;
            }
            self.press(TAB).await;
        }
        panic!("the keyboard does not reach {selector}");
    }

    /// Since the last call, the console has no error, and every request went to this origin.
    pub(super) async fn assert_stayed_at(&self, origin: &str) {
        assert_eq!(self.call("/se/log", json!({"type": "browser"})).await, json!([]));
        let log = self.call("/se/log", json!({"type": "performance"})).await;
        let events = log
            .as_array()
            .unwrap()
            .iter()
            .map(|line| line["message"].as_str().unwrap().parse::<Json>().unwrap());
        let requests = events.filter_map(|event| {
            let parameters = &event["message"]["params"];
            let is_ours = !parameters["documentURL"].as_str()?.starts_with("chrome");
            Some(
                parameters["request"]["url"]
                    .as_str()
                    .filter(|url| is_ours && !url.starts_with("data:"))?
                    .to_owned(),
            )
        });
        let requests: Vec<_> = requests.collect();
        assert!(!requests.is_empty() && requests.iter().all(|url| url.starts_with(origin)), "{requests:#?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        let _ = self.driver.wait();
    }
}
