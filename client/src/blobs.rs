//! Streams problems and data files to and from the coordinator, by content.

use std::path::Path;

use futures_util::TryStreamExt;
use futures_util::stream::once;
use reqwest::{Body, Method};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;
use tunefleet_shared::problem::Input;
use tunefleet_shared::recording::Prior;
use tunefleet_shared::{Digest, Digester};

use crate::{Client, ClientError, TIMEOUT};

const CHUNK_BYTES: usize = 256 << 10;

impl Client {
    /// Uploads the problem and those of its data files that the coordinator lacks.
    pub async fn upload(&self, input: &Input) -> Result<Digest, ClientError> {
        for blob in input.problem.blobs() {
            if let Some(path) = input.data.get(&blob.digest)
                && !self.has(blob.digest).await?
            {
                File::open(path).await.map_err(at(path))?;
                // Each attempt reads the file anew.
                let chunks = || {
                    once(File::open(path.clone()))
                        .map_ok(|file| ReaderStream::with_capacity(file, CHUNK_BYTES))
                        .try_flatten()
                };
                self.put(blob.digest, || Body::wrap_stream(chunks())).await?;
            }
        }
        self.upload_bytes(input.problem.encode()).await
    }

    pub async fn upload_priors(&self, priors: &[Prior]) -> Result<Vec<Digest>, ClientError> {
        futures_util::future::try_join_all(priors.iter().map(|prior| self.upload_bytes(prior.encode()))).await
    }

    /// They are small, so they are sent even if the coordinator has them. That replaces a damaged copy.
    async fn upload_bytes(&self, encoded: Vec<u8>) -> Result<Digest, ClientError> {
        let digest = Digest::of_bytes(&encoded);
        self.put(digest, || encoded.clone().into()).await?;
        Ok(digest)
    }

    /// Writes a blob to `path` and checks it against its digest.
    pub async fn download(&self, digest: Digest, path: &Path) -> Result<(), ClientError> {
        let (route, stalled) = (format!("/blobs/{digest}"), |_| ClientError::Stalled(digest));
        let mut response =
            timeout(TIMEOUT, self.send(Method::GET, &route, |request| request)).await.map_err(stalled)??;
        let mut file = File::create(path).await.map_err(at(path))?;
        let mut digester = Digester::default();
        while let Some(chunk) = timeout(TIMEOUT, response.chunk()).await.map_err(stalled)?? {
            digester.update(&chunk);
            file.write_all(&chunk).await.map_err(at(path))?;
        }
        file.flush().await.map_err(at(path))?;
        if digester.finish() == digest { Ok(()) } else { Err(ClientError::Damaged(digest)) }
    }

    async fn has(&self, digest: Digest) -> Result<bool, ClientError> {
        match self.send(Method::HEAD, &format!("/blobs/{digest}"), |request| request.timeout(TIMEOUT)).await {
            Err(error) if error.is_not_found() => Ok(false),
            // A refusal of a HEAD request has no body that says why. An empty PUT is refused for the same reason, and
            // has one.
            Err(error) if error.is_refusal() => self.put(digest, Body::default).await.and(Err(error)),
            other => other.map(|_| true),
        }
    }

    async fn put(&self, digest: Digest, body: impl Fn() -> Body) -> Result<(), ClientError> {
        self.send(Method::PUT, &format!("/blobs/{digest}"), |request| request.body(body())).await.map(drop)
    }
}

fn at(path: &Path) -> impl FnOnce(std::io::Error) -> ClientError {
    move |cause| ClientError::File { path: path.to_owned(), cause }
}
