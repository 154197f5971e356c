//! The database: one module of queries for each table.

pub(crate) mod channels;
pub(crate) mod drafts;
pub(crate) mod events;
pub(crate) mod evidence;
pub(crate) mod inputs;
pub(crate) mod jobs;
pub(crate) mod log;
pub(crate) mod pools;
pub(crate) mod quarantine;
pub(crate) mod releases;
pub(crate) mod schedules;
pub(crate) mod sessions;
pub(crate) mod shards;
pub(crate) mod slots;
pub(crate) mod studies;
pub(crate) mod tags;
pub(crate) mod tokens;
pub(crate) mod trials;
pub(crate) mod uploads;

use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, AssertSqlSafe, Connection as _, SqlSafeStr};
use url::Url;

use crate::Location;
use crate::error::Result;

pub(crate) type Connection = sqlx::AnyConnection;
pub(crate) type Transaction = sqlx::Transaction<'static, Any>;

const MIGRATIONS: [(i64, &str, &str); 6] = [
    (1, "studies", include_str!("../../migrations/0001_studies.sql")),
    (2, "reach and costs", include_str!("../../migrations/0002_reach_and_costs.sql")),
    (3, "pools", include_str!("../../migrations/0003_pools.sql")),
    (4, "dashboard", include_str!("../../migrations/0004_dashboard.sql")),
    (5, "evidence", include_str!("../../migrations/0005_evidence.sql")),
    (6, "channels", include_str!("../../migrations/0006_channels.sql")),
];

/// What differs between SQLite and PostgreSQL. The queries do not.
struct Dialect {
    connections: u32,
    /// Run on each new connection.
    setup: &'static str,
    id: &'static str,
    now_ms: &'static str,
}

const SQLITE: Dialect = Dialect {
    connections: 1,
    // Held exclusively, the log needs no shared memory, which NFS does not keep coherent.
    setup: "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
    id: "INTEGER PRIMARY KEY",
    now_ms: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
};

const POSTGRES: Dialect = Dialect {
    connections: 12,
    // A frozen coordinator must not keep a study locked. Plans made while tables were small
    // must not scan them once they are large.
    setup: "SET idle_in_transaction_session_timeout = '60s'; SET enable_seqscan = off; SET jit = off",
    id: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    now_ms: "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
};

/// SQLite has one connection, so nothing may ask for a second while it holds the first.
pub(crate) struct Database(AnyPool);

impl Database {
    /// Errors never show the location, which may hold a password.
    pub(crate) async fn open(location: &Location) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let (dialect, url, name) = match location {
            Location::Url(url) if url.scheme().starts_with("postgres") => (
                POSTGRES,
                url.to_string(),
                format!("{} on {}", url.path().trim_matches('/'), url.host_str().unwrap_or("localhost")),
            ),
            Location::Url(url) => {
                anyhow::bail!("a database is a file or a postgres:// URL, not {}://", url.scheme())
            }
            Location::Path(file) => {
                let url = Url::from_file_path(std::path::absolute(file)?)
                    .ok()
                    .context("the database needs a file name")?;
                (SQLITE, format!("sqlite://{}?mode=rwc", url.path()), file.display().to_string())
            }
        };
        let options =
            AnyPoolOptions::new().max_connections(dialect.connections).idle_timeout(None).max_lifetime(None);
        let options = options.acquire_timeout(Duration::from_secs(20)).test_before_acquire(false);
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(dialect.setup).execute(connection).await.map(drop) })
        });
        let open = async {
            // A pool would wait out its time limit, and hide why it cannot connect.
            Connection::connect(&url).await?.close().await?;
            let database = Self(options.connect(&url).await?);
            database.migrate(&dialect).await.map(|()| database)
        };
        open.await.with_context(|| format!("cannot open the database {name}"))
    }

    async fn migrate(&self, Dialect { id, now_ms, .. }: &Dialect) -> anyhow::Result<()> {
        let migration = |(version, name, sql): (i64, &'static str, &str)| {
            let sql = AssertSqlSafe(sql.replace("{id}", id).replace("{now_ms}", now_ms)).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        };
        match Migrator::with_migrations(MIGRATIONS.map(migration).into()).run(&self.0).await {
            Err(MigrateError::VersionMissing(version)) => {
                anyhow::bail!("it has format {version}, from a newer tunefleet; upgrade to use it")
            }
            other => Ok(other?),
        }
    }

    pub(crate) async fn connection(&self) -> Result<PoolConnection<Any>> {
        Ok(self.0.acquire().await?)
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        Ok(self.0.begin().await?)
    }

    pub(crate) async fn ping(&self) -> Result<()> {
        Ok(self.connection().await?.ping().await?)
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn parse<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(text: &str) -> Result<T> {
    Ok(text.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))?)
}

/// An empty text stands for a missing value.
fn parse_optional<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    text: &str,
) -> Result<Option<T>> {
    Some(text).filter(|text| !text.is_empty()).map(parse).transpose()
}

/// Jobs and releases count from 1, and 0 stands for none.
fn positive(number: i64) -> Option<i64> {
    (number > 0).then_some(number)
}

/// The database's clock, which all coordinators share.
pub(crate) async fn now_ms(db: &mut Connection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT now_ms FROM clock").fetch_one(db).await?)
}

pub(crate) fn date(ms: i64) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(ms).unwrap_or_default())
}
