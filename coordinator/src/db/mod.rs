//! The database: one module of queries for each table.

pub(crate) mod jobs;
pub(crate) mod shards;
pub(crate) mod slots;
pub(crate) mod studies;
pub(crate) mod trials;

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, AssertSqlSafe, SqlSafeStr};
use url::Url;

use crate::error::Result;

pub(crate) type Connection = sqlx::AnyConnection;
pub(crate) type Transaction = sqlx::Transaction<'static, Any>;

const MIGRATIONS: [(i64, &str, &str); 1] =
    [(1, "studies", include_str!("../../migrations/0001_studies.sql"))];

/// SQLite has one connection, so nothing may ask for a second while it holds the first.
pub(crate) struct Database(AnyPool);

impl Database {
    pub(crate) async fn open(file: &Path) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let url =
            Url::from_file_path(std::path::absolute(file)?).ok().context("the database needs a file name")?;
        let options = AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let options = options.acquire_timeout(Duration::from_secs(60)).test_before_acquire(false);
        let options = options.after_connect(|connection, _| {
            // Held exclusively, the log needs no shared memory, which NFS does not keep coherent.
            let pragmas =
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
            Box::pin(async move { sqlx::raw_sql(pragmas).execute(connection).await.map(drop) })
        });
        let open = async {
            let database = Self(options.connect(&format!("sqlite://{}?mode=rwc", url.path())).await?);
            database.migrate().await.map(|()| database)
        };
        open.await.with_context(|| format!("cannot open the database {}", file.display()))
    }

    async fn migrate(&self) -> anyhow::Result<()> {
        let (id, now_ms) = ("INTEGER PRIMARY KEY", "CAST(unixepoch('subsec') * 1000 AS INTEGER)");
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
