//! Problems and data files from the coordinator, in a folder of limited size.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use anyhow::Context;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tunefleet_client::{Client, persist};
use tunefleet_shared::problem::Problem;
use tunefleet_shared::{Digest, Digester};

use crate::eviction::{PARTIAL, evict};
use crate::task::Task;

/// How many tasks stay ready after their last shard.
const RECENT: usize = 2;

pub(super) struct Downloads {
    folder: PathBuf,
    limit: u64,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct Tasks {
    /// Their files are never evicted, even if that leaves the folder over its limit.
    in_use: BTreeMap<Digest, Weak<Task>>,
    recent: Vec<Arc<Task>>,
    local: BTreeMap<Digest, Arc<Task>>,
}

impl Downloads {
    pub(super) fn open(folder: PathBuf, limit: u64) -> anyhow::Result<Self> {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self { folder: folder.canonicalize()?, limit, tasks: Mutex::default() })
    }

    /// A problem whose files are on this machine need not be downloaded.
    pub(super) async fn add_local(&self, task: Arc<Task>) {
        self.tasks.lock().await.local.insert(task.digest, task);
    }

    pub(super) async fn task(&self, client: &Client, digest: Digest) -> anyhow::Result<Arc<Task>> {
        let mut tasks = self.tasks.lock().await;
        if let Some(task) = tasks.local.get(&digest) {
            return Ok(task.clone());
        }
        // Another worker that shares the folder may have evicted a file.
        let whole = |task: &Arc<Task>| task.data.values().all(|path| path.exists());
        if let Some(task) = tasks.in_use.get(&digest).and_then(Weak::upgrade).filter(whole) {
            return Ok(task);
        }
        let problem = Problem::decode(&tokio::fs::read(self.fetch(client, digest).await?).await?)?;
        let mut data = BTreeMap::new();
        for blob in problem.blobs().map(|blob| blob.digest).collect::<HashSet<_>>() {
            data.insert(blob, self.fetch(client, blob).await?);
        }
        let task = Arc::new(Task::with_digest(digest, problem, data));
        tasks.recent.insert(0, task.clone());
        tasks.recent.truncate(RECENT);
        tasks.in_use.retain(|_, task| task.strong_count() > 0);
        tasks.in_use.insert(digest, Arc::downgrade(&task));
        let kept =
            tasks.in_use.values().filter_map(Weak::upgrade).flat_map(|task| task.data.clone().into_values());
        evict(&self.folder, self.limit, &kept.collect()).context("cannot clean up the download cache")?;
        Ok(task)
    }

    async fn fetch(&self, client: &Client, digest: Digest) -> anyhow::Result<PathBuf> {
        let path = self.folder.join(digest.to_string());
        let cached = path.clone();
        if spawn_blocking(move || touch_and_hash(&cached)).await?.ok() != Some(digest) {
            let partial = tempfile::NamedTempFile::with_prefix_in(PARTIAL, &self.folder)?;
            persist(|| client.download(digest, partial.path())).await?;
            partial.persist(&path)?;
        }
        Ok(path)
    }
}

fn touch_and_hash(path: &Path) -> io::Result<Digest> {
    let mut file = File::open(path)?;
    file.set_modified(SystemTime::now())?;
    let (mut digester, mut chunk) = (Digester::default(), vec![0; 1 << 18]);
    while let length @ 1.. = file.read(&mut chunk)? {
        digester.update(&chunk[..length]);
    }
    Ok(digester.finish())
}
