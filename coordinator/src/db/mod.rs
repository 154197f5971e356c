//! The database: one module of queries for each table.

pub(crate) mod channels;
pub(crate) mod clock;
pub(crate) mod drafts;
pub(crate) mod events;
pub(crate) mod evidence;
pub(crate) mod inputs;
pub(crate) mod jobs;
pub(crate) mod log;
pub(crate) mod pools;
mod postgres;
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

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, AssertSqlSafe, Connection as _, SqlSafeStr};
use url::Url;

pub(crate) use self::clock::now_ms;
use self::postgres::Servers;
use crate::Location;
use crate::error::Result;

pub(crate) type Connection = sqlx::AnyConnection;
pub(crate) type Transaction = sqlx::Transaction<'static, Any>;

const MIGRATIONS: [(i64, &str, &str); 8] = [
    (1, "studies", include_str!("../../migrations/0001_studies.sql")),
    (2, "reach and costs", include_str!("../../migrations/0002_reach_and_costs.sql")),
    (3, "pools", include_str!("../../migrations/0003_pools.sql")),
    (4, "dashboard", include_str!("../../migrations/0004_dashboard.sql")),
    (5, "evidence", include_str!("../../migrations/0005_evidence.sql")),
    (6, "channels", include_str!("../../migrations/0006_channels.sql")),
    (7, "findings", include_str!("../../migrations/0007_findings.sql")),
    (8, "offers", include_str!("../../migrations/0008_offers.sql")),
];

/// What differs between SQLite and PostgreSQL. The queries do not.
struct Dialect {
    id: &'static str,
    now_ms: &'static str,
}

const SQLITE: Dialect =
    Dialect { id: "INTEGER PRIMARY KEY", now_ms: "CAST(unixepoch('subsec') * 1000 AS INTEGER)" };

const POSTGRES: Dialect = Dialect {
    id: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    now_ms: "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
};

/// Held exclusively, the log needs no shared memory, which NFS does not keep coherent.
const SQLITE_SETUP: &str =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// How long a request waits for a connection before it is told to try again.
const CONNECTION_WAIT: Duration = Duration::from_secs(20);

/// With SQLite the pool has one connection. Code that asks for a second while it holds the first would wait for ever.
pub(crate) struct Database {
    pool: AnyPool,
    /// None for SQLite.
    servers: Option<Arc<Servers>>,
}

impl Database {
    /// Errors never show the location, which may hold a password.
    pub(crate) async fn open(location: &Location) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new()
            .idle_timeout(None)
            .acquire_timeout(CONNECTION_WAIT)
            .test_before_acquire(false);
        match location {
            Location::Path(file) => {
                let opened = Self::open_sqlite(file, options).await;
                opened.with_context(|| format!("cannot open the database {}", file.display()))
            }
            Location::Postgres(urls) => {
                let opened = Self::open_postgres(urls, options).await;
                opened.with_context(|| format!("cannot open the database {}", postgres::name_of(urls)))
            }
            Location::Url(url) => {
                anyhow::bail!("a database is a file or a postgres:// URL, not {}://", url.scheme())
            }
        }
    }

    async fn open_sqlite(file: &Path, options: AnyPoolOptions) -> anyhow::Result<Self> {
        let url =
            Url::from_file_path(std::path::absolute(file)?).ok().context("the database needs a file name")?;
        let url = format!("sqlite://{}?mode=rwc", url.path());
        // One connection is tried first, because a connection pool would wait out its time limit and hide why it
        // cannot connect.
        let mut probe = Connection::connect(&url).await?;
        sqlx::raw_sql(SQLITE_SETUP).execute(&mut probe).await?;
        probe.close().await?;
        let options = options.max_connections(1).max_lifetime(None).after_connect(|connection, _| {
            Box::pin(async { sqlx::raw_sql(SQLITE_SETUP).execute(connection).await.map(drop) })
        });
        let database = Self { pool: options.connect(&url).await?, servers: None };
        database.migrate(&SQLITE).await.map(|()| database)
    }

    async fn open_postgres(urls: &[Url], options: AnyPoolOptions) -> anyhow::Result<Self> {
        let (servers, pool) = Servers::connect(urls, options).await?;
        let database = Self { pool, servers: Some(servers) };
        database.migrate(&POSTGRES).await.map(|()| database)
    }

    /// Follows failovers until it is dropped. SQLite has none.
    pub(crate) async fn keep_on_primary(&self) {
        if let Some(servers) = &self.servers {
            servers.keep_on_primary(&self.pool).await;
        }
    }

    async fn migrate(&self, Dialect { id, now_ms }: &Dialect) -> anyhow::Result<()> {
        let migration = |(version, name, sql): (i64, &'static str, &str)| {
            let sql = AssertSqlSafe(sql.replace("{id}", id).replace("{now_ms}", now_ms)).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        };
        match Migrator::with_migrations(MIGRATIONS.map(migration).into()).run(&self.pool).await {
            Err(MigrateError::VersionMissing(version)) => {
                anyhow::bail!("it has format {version}, from a newer tunefleet; upgrade to use it")
            }
            other => Ok(other?),
        }
    }

    pub(crate) async fn connection(&self) -> Result<PoolConnection<Any>> {
        Ok(self.pool.acquire().await?)
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        Ok(self.pool.begin().await?)
    }

    /// Fails unless it can be written to.
    pub(crate) async fn ping(&self) -> Result<()> {
        let mut db = self.connection().await?;
        Ok(if self.servers.is_some() { postgres::require_writable(&mut db).await } else { db.ping().await }?)
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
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

pub(crate) fn date(ms: i64) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(ms).unwrap_or_default())
}
