//! The object store.

pub(crate) mod paths;
mod releases;
mod unfinished;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::body::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::buffered::BufWriter;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, ObjectStoreScheme, RetryConfig,
};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tunefleet_shared::{Digest, Digester};
use url::Url;

use crate::Location;
use crate::error::{Error, Result};

/// S3 takes at most 10,000 parts, so this size bounds that of an upload.
const PART_BYTES: usize = 8 << 20;
const MAX_UPLOAD_BYTES: u64 = 64 << 30;

/// Further uploads wait for their turn, which bounds the memory that uploads take.
const MAX_UPLOADS: usize = 4;
const UPLOAD_STALL: Duration = Duration::from_secs(60);

/// A stored upload up to this size is read before a client is told that it need not send it. A larger one is
/// checked when it is downloaded.
const MAX_RECHECKED_BYTES: u64 = 256 << 20;

const KINDS_OF_STORE: &str = "a store is a folder, or an s3://, gs:// or az:// URL";

pub(crate) struct Store {
    store: Arc<dyn ObjectStore>,
    /// None for a bucket.
    folder: Option<PathBuf>,
    uploads: Semaphore,
}

fn named(digest: Digest) -> impl FnOnce(object_store::Error) -> Error {
    move |error| match error {
        object_store::Error::NotFound { .. } => {
            Error::NotFound(format!("the upload {digest} (submit its problem again)"))
        }
        other => other.into(),
    }
}

/// Credentials and endpoints come from each provider's usual environment variables.
fn cloud(url: &Url) -> anyhow::Result<Arc<dyn ObjectStore>> {
    // Workers and the sweep try again themselves, and a large download has no time limit.
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    let client = [
        (ClientConfigKey::AllowHttp, "true"),
        (ClientConfigKey::Timeout, "7d"),
        (ClientConfigKey::ReadTimeout, "60s"),
    ];
    macro_rules! build {
        ($builder:ty, $key:path) => {{
            let builder = <$builder>::from_env().with_url(url.as_str()).with_retry(retry);
            Box::new(
                client
                    .iter()
                    .fold(builder, |builder, (key, value)| builder.with_config($key(*key), *value))
                    .build()?,
            )
        }};
    }
    let (scheme, prefix) = ObjectStoreScheme::parse(url).map_err(object_store::Error::from)?;
    let store: Box<dyn ObjectStore> = match scheme {
        ObjectStoreScheme::AmazonS3 => build!(AmazonS3Builder, AmazonS3ConfigKey::Client),
        ObjectStoreScheme::GoogleCloudStorage => build!(GoogleCloudStorageBuilder, GoogleConfigKey::Client),
        ObjectStoreScheme::MicrosoftAzure => build!(MicrosoftAzureBuilder, AzureConfigKey::Client),
        _ => anyhow::bail!(KINDS_OF_STORE),
    };
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

impl Store {
    pub(crate) async fn open(location: &Location) -> anyhow::Result<Self> {
        let store = match location {
            Location::Url(url) => cloud(url)?,
            Location::Postgres(_) => anyhow::bail!(KINDS_OF_STORE),
            Location::Path(folder) => {
                std::fs::create_dir_all(folder)
                    .with_context(|| format!("cannot create {}", folder.display()))?;
                Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
            }
        };
        let folder = if let Location::Path(folder) = location { Some(folder.clone()) } else { None };
        let this = Self { store, folder, uploads: Semaphore::new(MAX_UPLOADS) };
        this.ping().await?;
        Ok(this)
    }

    /// Lists a prefix that is always empty. Asking for one object would pass a missing bucket.
    pub(crate) async fn ping(&self) -> Result<()> {
        Ok(self.store.list_with_delimiter(Some(&Path::from("ping"))).await.map(drop)?)
    }

    pub(crate) async fn put(&self, path: &Path, content: Bytes) -> Result<()> {
        Ok(self.store.put(path, content.into()).await.map(drop)?)
    }

    pub(crate) async fn fetch(&self, path: &Path) -> Result<Option<Bytes>> {
        match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
    }

    /// A released file, checked against its digest.
    pub(crate) async fn wisdom(&self, digest: Digest) -> Result<String> {
        let intact =
            self.fetch(&paths::wisdom(digest)).await?.filter(|bytes| Digest::of_bytes(bytes) == digest);
        let bytes =
            intact.ok_or_else(|| Error::NotFound(format!("an intact copy of {} (restore it from a backup, or restart the coordinator if it is of the latest release)", paths::wisdom(digest))))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) async fn list(&self, folders: &[&str]) -> Result<Vec<ObjectMeta>> {
        let each = folders.iter().map(|folder| self.store.list(Some(&Path::from(*folder))));
        Ok(futures_util::stream::iter(each.collect::<Vec<_>>()).flatten().try_collect().await?)
    }

    pub(crate) async fn size(&self, digest: Digest) -> Result<u64> {
        Ok(self.store.head(&paths::blob(digest)).await.map_err(named(digest))?.size)
    }

    async fn get(&self, digest: Digest) -> Result<GetResult> {
        self.store.get(&paths::blob(digest)).await.map_err(named(digest))
    }

    /// Fails unless the upload is there and, as far as is quick to tell, intact.
    pub(crate) async fn require_intact(&self, digest: Digest) -> Result<()> {
        if self.size(digest).await? <= MAX_RECHECKED_BYTES {
            self.stream(digest).await?.try_for_each(|_| async { Ok(()) }).await?;
            self.size(digest).await?;
        }
        Ok(())
    }

    /// An upload that turns out not to match its digest is removed, so that the next submission sends it again.
    pub(crate) async fn stream(
        &self,
        digest: Digest,
    ) -> Result<BoxStream<'static, object_store::Result<Bytes>>> {
        let start = (self.get(digest).await?.into_stream(), Digester::default(), self.store.clone());
        let checked =
            futures_util::stream::try_unfold(start, move |(mut chunks, mut digester, store)| async move {
                if let Some(chunk) = chunks.try_next().await? {
                    digester.update(&chunk);
                    return Ok(Some((chunk, (chunks, digester, store))));
                }
                if digester.finish() != digest {
                    tracing::warn!("{} does not match its hash, and is removed", paths::blob(digest));
                    // Another request may have removed it first.
                    drop(store.delete(&paths::blob(digest)).await);
                }
                Ok(None)
            });
        Ok(checked.boxed())
    }

    /// An upload, checked against its digest.
    pub(crate) async fn read(&self, digest: Digest, limit: u64) -> Result<Bytes> {
        match self.get(digest).await? {
            found if found.meta.size > limit => {
                Err(Error::TooLarge(format!("{digest} is over {} MiB", limit >> 20)))
            }
            found => Some(found.bytes().await?).filter(|bytes| Digest::of_bytes(bytes) == digest).ok_or_else(
                || {
                    Error::NotFound(format!(
                        "an intact copy of {} (submit its problem again)",
                        paths::blob(digest)
                    ))
                },
            ),
        }
    }

    pub(crate) async fn remove(&self, path: &Path) -> Result<()> {
        match self.store.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Nothing appears under the digest unless the content matches it.
    pub(crate) async fn write(&self, digest: Digest, body: impl Stream<Item = Result<Bytes>>) -> Result<()> {
        let _turn = self.uploads.acquire().await;
        let mut writer = BufWriter::with_capacity(self.store.clone(), paths::blob(digest), PART_BYTES)
            .with_max_concurrency(2);
        let copy = async {
            let (mut body, mut digester, mut bytes) = (std::pin::pin!(body), Digester::default(), 0);
            let stalled = |_| Error::invalid("the upload has stalled");
            while let Some(chunk) = timeout(UPLOAD_STALL, body.next()).await.map_err(stalled)?.transpose()? {
                bytes += chunk.len() as u64;
                if bytes > MAX_UPLOAD_BYTES {
                    return Err(Error::TooLarge(format!(
                        "an upload may have {} GiB",
                        MAX_UPLOAD_BYTES >> 30
                    )));
                }
                digester.update(&chunk);
                writer.put(chunk).await?;
            }
            match digester.finish() {
                found if found == digest => Ok(()),
                found => Err(Error::invalid(format!("the upload has the SHA-256 {found}, not {digest}"))),
            }
        };
        if let Err(error) = copy.await {
            writer.abort().await?;
            return Err(error);
        }
        let failed =
            |error: std::io::Error| object_store::Error::Generic { store: "upload", source: error.into() };
        Ok(writer.shutdown().await.map_err(failed)?)
    }
}
