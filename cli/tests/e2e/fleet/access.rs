//! Tokens, roles, TLS and uploads.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value as Json, json};
use tunefleet_shared::Digest;

use super::fake_worker::FakeWorker;
use super::test_fleet::*;
use crate::support::*;

super::on_both![
    every_route_wants_its_role,
    every_route_that_changes_something_heeds_a_tokens_channels,
    tokens_are_stored_hashed_can_be_revoked_and_reach_no_log,
    uploads_are_checked_against_their_name_and_come_back_whole,
    workers_that_do_not_fit_are_told_so,
];

/// Who may use each route, besides an admin.
const ROUTES: [(&str, &str); 51] = [
    ("get /api/v1/binaries/{key}", "work"),
    ("put /api/v1/binaries/{key}", "work"),
    ("get /healthz", "anyone"),
    ("get /readyz", "anyone"),
    ("get /metrics", "read submit"),
    ("get /api/v1/openapi.json", "read submit"),
    ("get /api/v1/jobs", "read submit"),
    ("get /api/v1/jobs/{job}", "read submit"),
    ("get /api/v1/studies/{study}/trials", "read submit"),
    ("get /api/v1/jobs/{job}/report", "read submit"),
    ("post /api/v1/inputs", "submit"),
    ("get /api/v1/devices", "read submit"),
    ("get /api/v1/pools", "read submit"),
    ("post /api/v1/jobs", "submit"),
    ("post /api/v1/jobs/{job}/cancel", "submit"),
    ("get /api/v1/studies/{study}/parameters", "read submit"),
    ("post /api/v1/studies/{study}/proposals", "submit"),
    ("post /api/v1/studies/{study}/stop", "submit"),
    ("head /api/v1/blobs/{digest}", "submit"),
    ("put /api/v1/blobs/{digest}", "submit"),
    ("get /api/v1/blobs/{digest}", "work"),
    ("post /api/v1/slots/{slot}/heartbeats", "work"),
    ("post /api/v1/slots/{slot}/leases", "work"),
    ("post /api/v1/reports", "work"),
    ("delete /api/v1/slots/{slot}", "work"),
    ("delete /api/v1/quarantine/{uuid}", ""),
    ("get /api/v1/releases", "read submit"),
    ("get /api/v1/releases/{release}", "read submit"),
    ("get /api/v1/releases/{release}/files/{name}", "read submit"),
    ("get /api/v1/releases/{release}/wisdom.tar.gz", "read submit"),
    ("get /api/v1/schedules", "read submit"),
    ("post /api/v1/schedules", "submit"),
    ("delete /api/v1/schedules/{name}", "submit"),
    ("post /api/v1/schedules/{name}/paused", "submit"),
    ("post /api/v1/schedules/{name}/runs", "submit"),
    ("post /api/v1/rollback", ""),
    ("delete /api/v1/hold", ""),
    ("post /api/v1/imports", ""),
    ("post /api/v1/cleanup", ""),
    ("get /api/v1/channels", "read submit"),
    ("get /api/v1/log", "read submit"),
    ("post /api/v1/jobs/{job}/retry", "submit"),
    ("post /api/v1/promotions", "submit"),
    ("post /api/v1/tags", "submit"),
    ("delete /api/v1/tags/{name}", ""),
    ("post /api/v1/undo", ""),
    ("post /api/v1/devices/{uuid}/drain", ""),
    ("get /api/v1/token", "read submit work"),
    ("get /api/v1/tokens", ""),
    ("post /api/v1/tokens", ""),
    ("delete /api/v1/tokens/{token}", ""),
];

fn request(fleet: &TestFleet, method: &str, path: &str) -> RequestBuilder {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    http.request(
        Method::from_bytes(method.to_uppercase().as_bytes()).unwrap(),
        format!("{}{path}", fleet.url),
    )
}

fn create_token(fleet: &TestFleet, role: &str) -> String {
    fleet.run(&format!("token create --role {role}")).exits(0).stdout.trim().to_owned()
}

async fn every_route_wants_its_role(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let document: Json = request(&fleet, "get", "/api/v1/openapi.json")
        .bearer_auth(TOKEN)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let documented = paths.flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{method} {path}"))
    });
    assert_eq!(BTreeSet::from_iter(documented), ROUTES.iter().map(|(route, _)| route.to_string()).collect());
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }

    let tokens = ["read", "submit", "work", "admin"].map(|role| (role, create_token(&fleet, role)));
    for (route, allowed) in ROUTES {
        let (method, pattern) = route.split_once(' ').unwrap();
        let path: Vec<_> =
            pattern.split('/').map(|part| if part.starts_with('{') { "999" } else { part }).collect();
        let status = async |token: Option<&str>| {
            let request =
                token.into_iter().fold(request(&fleet, method, &path.join("/")), RequestBuilder::bearer_auth);
            request.send().await.unwrap().status().as_u16()
        };
        for stranger in [None, Some(""), Some("unknown")] {
            assert_eq!(status(stranger).await, if allowed == "anyone" { 200 } else { 401 }, "{route}");
        }
        for (role, token) in &tokens {
            let (status, may) = (
                status(Some(token)).await,
                allowed == "anyone" || *role == "admin" || allowed.contains(role),
            );
            assert!(
                if may { [200, 400, 404, 415].contains(&status) } else { status == 403 },
                "{route} as {role}: {status}"
            );
        }
    }
    let metrics =
        request(&fleet, "get", "/metrics").bearer_auth(TOKEN).send().await.unwrap().text().await.unwrap();
    assert!(
        metrics.contains(r#"tunefleet_request_seconds_count{route="/api/v1/reports",status="401"} 3"#),
        "{metrics}"
    );
}

async fn every_route_that_changes_something_heeds_a_tokens_channels(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let job = fleet.submit("k", 2, "--channel theirs");
    let _device = FakeWorker::join(&fleet, "1", "G", "1").await;
    eventually("a study", async || fleet.client.job(job).await.unwrap().studies.pop()).await;
    let token = create_token(&fleet, "admin --channel own");
    let submission = json!({"entries": [], "settings": {"search": {"strategy": "auto", "seed": 0}, "protocol": {"timeout_ms": 1}}});
    // Uploads belong to no channel, and a worker's routes serve all.
    let changes_a_channel = |(route, allowed): &(&str, &str)| {
        !route.starts_with("get")
            && !route.contains("/blobs/")
            && !route.ends_with("/inputs")
            && *allowed != "work"
    };
    for (route, _) in ROUTES.into_iter().filter(changes_a_channel) {
        let (method, pattern) = route.split_once(' ').unwrap();
        let body = match pattern.rsplit('/').next().unwrap() {
            "jobs" => submission.clone(),
            "schedules" => json!({"name": "s", "submission": submission, "time_zone": "UTC"}),
            "paused" => json!(true),
            "rollback" => json!({"to": 1}),
            "imports" => json!({"files": []}),
            "cleanup" => json!({"keep": 1, "keep_days": 0, "dry_run": true}),
            "tokens" => json!({"name": "t", "role": "admin"}),
            "promotions" => json!({"from": "own"}),
            "tags" => json!({"name": "t", "release": "latest"}),
            "undo" => json!({"job": 1}),
            "proposals" => json!({"configs": []}),
            _ => json!({}),
        };
        let path: Vec<_> =
            pattern.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
        let is_for_all = ["/jobs/{job}", "{study}", "/tokens", "/cleanup", "{uuid}"]
            .iter()
            .any(|part| pattern.contains(part));
        for (query, is_allowed) in [("", false), ("?channel=theirs", false), ("?channel=own", !is_for_all)] {
            let request = request(&fleet, method, &(path.join("/") + query)).bearer_auth(&token).json(&body);
            let status = request.send().await.unwrap().status().as_u16();
            assert!(
                if is_allowed { [200, 400, 404].contains(&status) } else { status == 403 },
                "{route}{query}: {status}"
            );
        }
    }
}

async fn tokens_are_stored_hashed_can_be_revoked_and_reach_no_log(storage: Storage) {
    let mut fleet = TestFleet::new(storage);
    fleet.start("--log-format json").await;
    let reader = create_token(&fleet, "read");
    fleet.scratch.write("token", format!("\u{feff}{reader}\r\n"));
    fleet.scratch.write("k.json", capture("k", 1, [2, 2]).to_string());
    fleet.run("status --all --token-file token").exits(0);
    fleet.run("submit k.json --token-file token").exits(2).says("needs a token with the role `submit`");
    let listed = fleet.run("token list --json").exits(0);
    fleet.run(&format!("token revoke {}", listed.json()[1]["id"])).exits(0);
    fleet.run("status --all --token-file token").exits(2).says("revoked");

    let log = fleet.scratch.read("log");
    assert!(log.lines().all(|line| serde_json::from_str::<Json>(line).unwrap()["message"].is_string()));
    let stored = ["state/tunefleet.db", "state/tunefleet.db-wal"]
        .map(|file| std::fs::read(fleet.scratch.path(file)).unwrap_or_default());
    let everything = format!("{log}{}{}", listed.stdout, String::from_utf8_lossy(&stored.concat()));
    assert!([TOKEN, &reader, "hush"].iter().all(|secret| !everything.contains(secret)));
}

async fn uploads_are_checked_against_their_name_and_come_back_whole(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let put = async |digest: Digest, bytes: &[u8]| {
        let request = request(&fleet, "put", &format!("/api/v1/blobs/{digest}")).bearer_auth(TOKEN);
        request.body(bytes.to_owned()).send().await.unwrap().status().as_u16()
    };
    // The last is stored in parts.
    for length in [0, 1000, 20 << 20] {
        let (bytes, path) = (vec![7; length], fleet.scratch.path("download"));
        let digest = Digest::of_bytes(&bytes);
        assert_eq!(put(digest, &vec![8; length + 1]).await, 400);
        assert!(fleet.client.download(digest, &path).await.unwrap_err().is_not_found());
        assert_eq!(put(digest, &bytes).await, 200);
        fleet.client.download(digest, &path).await.unwrap();
        assert_eq!(std::fs::read(path).unwrap(), bytes);
    }

    let settings = json!({"search": {"strategy": "auto", "seed": 0}, "protocol": {"timeout_ms": 1}});
    for (problem, cause) in [
        (json!(Digest::of_bytes(&[])), "not a tunefleet problem"),
        (json!(Digest::of(&1)), "not found"),
        (json!("../x"), "problem"),
    ] {
        let job = json!({"entries": [{"problem": problem, "devices": {"named": []}}], "settings": settings});
        let answer: Json = request(&fleet, "post", "/api/v1/jobs")
            .bearer_auth(TOKEN)
            .json(&job)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }

    let mut capture = capture("k", 1, [2, 2]);
    capture["arguments"] = json!([fleet.scratch.array("int*", &[1; 4], None)]);
    fleet.scratch.write("k.json", capture.to_string());
    let uploads = async || {
        fleet.run("submit k.json").exits(0);
        let metrics =
            request(&fleet, "get", "/metrics").bearer_auth(TOKEN).send().await.unwrap().text().await.unwrap();
        metrics
            .lines()
            .find(|line| line.contains(r#"count{route="/api/v1/blobs/{digest}",status="404"}"#))
            .unwrap()
            .to_owned()
    };
    assert_eq!(uploads().await, uploads().await, "the second time, nothing is missing");
}

async fn workers_that_do_not_fit_are_told_so(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    fleet.scratch.recording("k.csv", [2, 2], bowl((0, 0)));
    fleet.run("work --replay k.csv").exits(2).says("--allow-replay");
    let newer = request(&fleet, "post", "/api/v1/slots/1/heartbeats")
        .bearer_auth(TOKEN)
        .header("tunefleet-protocol", "2");
    let answer = newer.json(&json!({"unheard": "of"})).send().await.unwrap();
    assert_eq!(answer.status(), 426);
    assert!(answer.text().await.unwrap().contains("speaks protocol 2 and the coordinator 1"));
}

#[tokio::test]
async fn the_first_start_writes_a_private_admin_token_and_tls_is_verified() {
    let fleet = TestFleet::new(Storage::Embedded);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fleet.scratch.write("cert.pem", made.cert.pem());
    fleet.scratch.write("key.pem", made.signing_key.serialize_pem());
    let status = format!("status --all --server https://127.0.0.1:{} --token-file s/admin.token", fleet.port);
    let mut tokens = BTreeSet::new();
    for _ in 0..2 {
        let serve = format!(
            "serve --listen 127.0.0.1:{} --state s --tls-cert cert.pem --tls-key key.pem",
            fleet.port
        );
        let _server = fleet.in_background(fleet.scratch.command(&serve));
        eventually("TLS", async || {
            (fleet.run(&format!("{status} --ca-cert cert.pem")).code == Some(0)).then_some(())
        })
        .await;
        fleet.run(&status).exits(1).says("certificate");
        fleet.run(&format!("{status} --pinned-cert cert.pem")).exits(0);
        fleet
            .scratch
            .write("other.pem", rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem());
        fleet
            .run(&format!("{status} --ca-cert cert.pem --pinned-cert other.pem"))
            .exits(1)
            .says("certificate");
        tokens.insert(fleet.scratch.read("s/admin.token"));
    }
    assert_eq!(tokens.len(), 1);
    assert_eq!(fleet.scratch.path("s/admin.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!fleet.scratch.read("log").contains(tokens.first().unwrap().trim()));
}
