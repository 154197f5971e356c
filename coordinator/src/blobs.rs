//! Problems and data files in the object store, named by their content.

use std::sync::Arc;

use anyhow::Context;
use axum::body::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetResult, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tunefleet_shared::{Digest, Digester};

use crate::error::{Error, Result};

/// S3 takes 10,000 parts, which bounds an upload.
const PART_BYTES: usize = 8 << 20;
const MAX_UPLOAD_BYTES: u64 = 64 << 30;

pub(crate) struct Blobs {
    store: Arc<dyn ObjectStore>,
}

fn location(digest: Digest) -> Path {
    Path::from(format!("blobs/{digest}"))
}

fn named(digest: Digest) -> impl FnOnce(object_store::Error) -> Error {
    move |error| match error {
        object_store::Error::NotFound { .. } => Error::NotFound(format!("the upload {digest}")),
        other => other.into(),
    }
}

impl Blobs {
    pub(crate) fn open(folder: &std::path::Path) -> anyhow::Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self { store: Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)) })
    }

    pub(crate) async fn size(&self, digest: Digest) -> Result<u64> {
        Ok(self.store.head(&location(digest)).await.map_err(named(digest))?.size)
    }

    async fn get(&self, digest: Digest) -> Result<GetResult> {
        self.store.get(&location(digest)).await.map_err(named(digest))
    }

    pub(crate) async fn stream(
        &self,
        digest: Digest,
    ) -> Result<BoxStream<'static, object_store::Result<Bytes>>> {
        Ok(self.get(digest).await?.into_stream())
    }

    pub(crate) async fn read(&self, digest: Digest, limit: u64) -> Result<Bytes> {
        match self.get(digest).await? {
            found if found.meta.size > limit => {
                Err(Error::TooLarge(format!("{digest} is over {} MiB", limit >> 20)))
            }
            found => Ok(found.bytes().await?),
        }
    }

    pub(crate) async fn remove(&self, digest: Digest) -> Result<()> {
        match self.store.delete(&location(digest)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Nothing appears under the digest unless the content matches it.
    pub(crate) async fn write(&self, digest: Digest, body: impl Stream<Item = Result<Bytes>>) -> Result<()> {
        let mut writer = BufWriter::with_capacity(self.store.clone(), location(digest), PART_BYTES)
            .with_max_concurrency(2);
        let copy = async {
            let (mut body, mut digester, mut bytes) = (std::pin::pin!(body), Digester::default(), 0);
            while let Some(chunk) = body.next().await.transpose()? {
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
