//! Streams problems and data files to and from the coordinator, by content.

use std::path::Path;

use reqwest::{Body, Method};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tunefleet_shared::problem::Input;
use tunefleet_shared::{Digest, Digester};

use crate::{Client, ClientError, REQUEST_TIMEOUT, send};

const CHUNK_BYTES: usize = 256 << 10;

impl Client {
    /// Uploads the problem and those of its data files that the coordinator lacks.
    pub async fn upload(&self, input: &Input) -> Result<Digest, ClientError> {
        for blob in input.problem.blobs() {
            if let Some(path) = input.data.get(&blob.digest)
                && !self.has(blob.digest).await?
            {
                let file = File::open(path).await.map_err(at(path))?;
                self.put(blob.digest, Body::wrap_stream(ReaderStream::with_capacity(file, CHUNK_BYTES)))
                    .await?;
            }
        }
        let encoded = input.problem.encode();
        let digest = Digest::of_bytes(&encoded);
        if !self.has(digest).await? {
            self.put(digest, encoded.into()).await?;
        }
        Ok(digest)
    }

    /// Writes a blob to `path` and checks it against its digest.
    pub async fn download(&self, digest: Digest, path: &Path) -> Result<(), ClientError> {
        let mut response = send(self.request(Method::GET, &format!("/blobs/{digest}"))).await?;
        let mut file = File::create(path).await.map_err(at(path))?;
        let mut digester = Digester::default();
        while let Some(chunk) = response.chunk().await? {
            digester.update(&chunk);
            file.write_all(&chunk).await.map_err(at(path))?;
        }
        file.flush().await.map_err(at(path))?;
        if digester.finish() == digest { Ok(()) } else { Err(ClientError::Damaged(digest)) }
    }

    async fn has(&self, digest: Digest) -> Result<bool, ClientError> {
        match send(self.request(Method::HEAD, &format!("/blobs/{digest}")).timeout(REQUEST_TIMEOUT)).await {
            Err(error) if error.is_not_found() => Ok(false),
            other => other.map(|_| true),
        }
    }

    async fn put(&self, digest: Digest, body: Body) -> Result<(), ClientError> {
        send(self.request(Method::PUT, &format!("/blobs/{digest}")).body(body)).await.map(drop)
    }
}

fn at(path: &Path) -> impl FnOnce(std::io::Error) -> ClientError {
    move |cause| ClientError::File { path: path.to_owned(), cause }
}
