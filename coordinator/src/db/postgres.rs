//! Connects to PostgreSQL: finds the primary among its servers, follows it through failovers, and recognises PgBouncer.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{AnyPool, ConnectOptions, Connection as _, Row, query, raw_sql};
use tokio::time::{sleep, timeout};
use url::Url;

use super::Connection;

const CONNECTIONS: u32 = 12;
/// A name may have come to mean another server, so no connection is kept for longer.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(600);
/// How often the primary is asked whether it still is one.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A server that takes longer to answer counts as down.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// A frozen coordinator must not keep a study locked. Plans made while tables were small must not scan them once
/// they are large. That goes for bitmap scans too, with which each page of a study's trials would read all the rest.
const SESSION_SETUP: &str = "SET idle_in_transaction_session_timeout = '60s'; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET jit = off";

pub(super) struct Servers {
    urls: Vec<Url>,
    /// Connections from before this moment may lead to a former primary.
    last_failover: Mutex<Option<Instant>>,
}

/// The database and its hosts, without the password.
pub(super) fn name_of(urls: &[Url]) -> String {
    let hosts: Vec<_> = urls.iter().map(|url| url.host_str().unwrap_or("localhost")).collect();
    format!("{} on {}", urls.first().map_or("", |url| url.path().trim_matches('/')), hosts.join(", "))
}

pub(super) async fn require_writable(db: &mut Connection) -> sqlx::Result<()> {
    match raw_sql("SHOW transaction_read_only").fetch_one(db).await?.try_get(0)? {
        "off" => Ok(()),
        _ => Err(sqlx::Error::Protocol("the server is read-only, as a standby is".into())),
    }
}

impl Servers {
    pub(super) async fn connect(
        urls: &[Url],
        options: AnyPoolOptions,
    ) -> anyhow::Result<(Arc<Self>, AnyPool)> {
        let servers = Arc::new(Self { urls: urls.into(), last_failover: Mutex::default() });
        // One connection is tried first, because a connection pool would wait out its time limit and hide why it
        // cannot connect.
        let (primary, mut probe) = servers.find_primary().await?;
        let owns_sessions = !shares_sessions(&primary, &mut probe).await?;
        probe.close().await?;
        let watched = servers.clone();
        let options = options
            .max_connections(CONNECTIONS)
            .max_lifetime(CONNECTION_LIFETIME)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    if owns_sessions {
                        raw_sql(SESSION_SETUP).execute(&mut *connection).await?;
                    }
                    require_writable(connection).await
                })
            })
            .before_acquire(move |_, connection| {
                let is_current = watched.is_since_last_failover(connection.age);
                Box::pin(async move { Ok(is_current) })
            });
        Ok((servers, options.connect_with(primary).await?))
    }

    fn is_since_last_failover(&self, age: Duration) -> bool {
        let last_failover = *self.last_failover.lock().unwrap_or_else(PoisonError::into_inner);
        last_failover.is_none_or(|moment| age < moment.elapsed())
    }

    async fn find_primary(&self) -> anyhow::Result<(AnyConnectOptions, Connection)> {
        let mut refusals = Vec::new();
        for url in &self.urls {
            let options = AnyConnectOptions::from_url(url)?;
            let connect = async {
                let mut connection = options.connect().await?;
                require_writable(&mut connection).await.map(|()| connection)
            };
            match timeout(ANSWER_LIMIT, connect).await {
                Ok(Ok(connection)) => return Ok((options, connection)),
                Ok(Err(error)) if error.to_string().contains("extra_float_digits") => refusals.push(format!(
                    "{error}; in PgBouncer's settings, add extra_float_digits to ignore_startup_parameters"
                )),
                Ok(Err(error)) => refusals.push(error.to_string()),
                Err(_) => refusals.push(format!("no answer in {} s", ANSWER_LIMIT.as_secs())),
            }
        }
        Err(anyhow!(refusals.join("; ")))
    }

    /// Keeps a connection of its own to the primary. When that fails or turns read-only, it finds the new
    /// primary, and has the pool drop all its connections.
    pub(super) async fn keep_on_primary(&self, pool: &AnyPool) {
        loop {
            if let Ok((primary, mut connection)) = self.find_primary().await {
                pool.set_connect_options(primary);
                self.retire_connections();
                while let Ok(Ok(())) = timeout(ANSWER_LIMIT, require_writable(&mut connection)).await {
                    sleep(WATCH_INTERVAL).await;
                }
                tracing::warn!("the database's primary is down or read-only; looking for the new one");
                self.retire_connections();
            }
            sleep(WATCH_INTERVAL).await;
        }
    }

    fn retire_connections(&self) {
        *self.last_failover.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }
}

/// Whether a pooler hands one session to several clients, as PgBouncer does in transaction mode. Settings would then
/// reach its other clients. It fails if prepared statements do not survive that.
async fn shares_sessions(options: &AnyConnectOptions, first: &mut Connection) -> anyhow::Result<bool> {
    let mut second = options.connect().await?;
    let mut sessions: Vec<i32> = Vec::new();
    for connection in [&mut *first, &mut second] {
        sessions.push(raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?.try_get(0)?);
    }
    let is_shared = sessions[0] == sessions[1];
    if is_shared {
        for connection in [first, &mut second] {
            if query("SELECT 1").execute(connection).await.is_err() {
                bail!(
                    "a pooler such as PgBouncer shares its sessions, and loses prepared statements; \
                     set pool_mode = session for this database, or connect to PostgreSQL directly"
                );
            }
        }
        tracing::warn!(
            "a pooler shares the database's sessions; give its role the settings in docs/fleet.md"
        );
    }
    second.close().await?;
    Ok(is_shared)
}
