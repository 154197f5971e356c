//! Stands between workers and coordinators. It drops and repeats requests when told to, and
//! keeps its own account of which trials were acknowledged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, HOST};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use tunefleet_shared::trial::{Millis, Outcome, Stage};
use tunefleet_shared::wire::{Report, Shard, ShardId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Trick {
    DropRequest,
    DropAnswer,
    Repeat,
}

/// Each report's trials carry its number as an extra sample that leaves their median alone.
const STAMP: f64 = 1e6;

#[derive(Default)]
pub(super) struct Ledger {
    /// Each is played on one of the next requests.
    pub tricks: Vec<Trick>,
    reports: u64,
    shards: HashMap<ShardId, Shard>,
    /// By class, job and configuration: how many reports had been sent when a screening trial was
    /// first acknowledged. A stored trial with a later stamp took the place of a lost one.
    pub acknowledged: HashMap<(String, u64, String), u64>,
    /// The class of each device UUID.
    classes: HashMap<String, String>,
}

pub(super) fn stamp_of(outcome: &Outcome) -> Option<u64> {
    Some((outcome.timing()?.samples_ms.last()?.0 - STAMP) as u64)
}

#[derive(Clone)]
struct Proxy {
    http: reqwest::Client,
    ports: [u16; 2],
    ledger: Arc<Mutex<Ledger>>,
}

/// Returns its URL.
pub(super) async fn start(ports: [u16; 2], ledger: Arc<Mutex<Ledger>>) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let app = axum::Router::new().fallback(forward).with_state(Proxy { http, ports, ledger });
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

async fn forward(
    State(proxy): State<Proxy>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    mut body: Bytes,
) -> Result<(StatusCode, Bytes), StatusCode> {
    let mut report = serde_json::from_slice::<Report>(&body).ok();
    let trick = {
        let mut ledger = proxy.ledger.lock().unwrap();
        if let Ok(heartbeat) = serde_json::from_slice::<tunefleet_shared::wire::Heartbeat>(&body) {
            ledger.classes.insert(heartbeat.device.uuid, heartbeat.device.class.name);
        }
        if let Some(report) = &mut report {
            ledger.reports += 1;
            for trial in &mut report.trials {
                if let Outcome::Ok(timing) = &mut trial.outcome {
                    // As one outlier among five, the stamp moves neither the median nor the winsorized mean.
                    timing.samples_ms = timing.samples_ms.repeat(4);
                    timing.samples_ms.push(Millis(STAMP + ledger.reports as f64));
                }
            }
            body = serde_json::to_vec(report).unwrap().into();
        }
        ledger.tricks.pop()
    };
    headers.remove(CONTENT_LENGTH);
    headers.remove(HOST);
    let send = async || {
        let url = format!("http://127.0.0.1:{}{uri}", proxy.ports[rand::random_range(0..2)]);
        let answer = proxy
            .http
            .request(method.clone(), url)
            .headers(headers.clone())
            .body(body.clone())
            .send()
            .await
            .ok()?;
        Some((answer.status(), answer.bytes().await.ok()?))
    };
    let answer = match trick {
        None => send().await,
        Some(Trick::DropRequest) => None,
        Some(Trick::DropAnswer) => send().await.and(None),
        Some(Trick::Repeat) => tokio::join!(send(), send()).1,
    };
    let (status, body) = answer.ok_or(StatusCode::BAD_GATEWAY)?;

    let ledger = &mut *proxy.ledger.lock().unwrap();
    if let Ok(shard) = serde_json::from_slice::<Shard>(&body) {
        ledger.shards.insert(shard.lease.shard, shard);
    }
    if let Some(report) = report
        .filter(|report| status.is_success() && ledger.shards[&report.lease.shard].stage == Stage::Screening)
    {
        for trial in &report.trials {
            let job = ledger.shards[&report.lease.shard].protocol.timeout_ms.to_duration().as_secs();
            let key = (ledger.classes[&report.device].clone(), job, format!("{:?}", trial.config));
            ledger.acknowledged.entry(key).or_insert(ledger.reports);
        }
    }
    Ok((status, body))
}
