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
use tunefleet_shared::{Digest, Digester, files};

use crate::eviction::evict;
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
    /// A lock for each file of a task that is being fetched. Those files are not evicted either.
    fetching: BTreeMap<Digest, Weak<Mutex<()>>>,
}

impl Tasks {
    fn ready(&self, digest: Digest) -> Option<Arc<Task>> {
        // Another worker that shares the folder may have evicted a file.
        let is_whole = |task: &Arc<Task>| task.data.values().all(|path| path.exists());
        self.local.get(&digest).cloned().or_else(|| self.in_use.get(&digest)?.upgrade().filter(is_whole))
    }

    fn lock_of(&mut self, file: Digest) -> Arc<Mutex<()>> {
        self.fetching.retain(|_, lock| lock.strong_count() > 0);
        let lock = self.fetching.get(&file).and_then(Weak::upgrade).unwrap_or_default();
        self.fetching.insert(file, Arc::downgrade(&lock));
        lock
    }
}

impl Downloads {
    pub(super) fn open(folder: PathBuf, limit: u64) -> anyhow::Result<Self> {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        files::remove_abandoned(&folder);
        Ok(Self { folder: folder.canonicalize()?, limit, tasks: Mutex::default() })
    }

    /// A problem whose files are on this machine need not be downloaded.
    pub(super) async fn add_local(&self, task: Arc<Task>) {
        self.tasks.lock().await.local.insert(task.digest, task);
    }

    /// Slots wait for each other only where they need the same file.
    pub(super) async fn task(&self, client: &Client, digest: Digest) -> anyhow::Result<Arc<Task>> {
        let problem_lock = self.tasks.lock().await.lock_of(digest);
        let _turn = problem_lock.lock().await;
        if let Some(task) = self.tasks.lock().await.ready(digest) {
            return Ok(task);
        }
        let problem = Problem::decode(&tokio::fs::read(self.fetch(client, digest).await?).await?)?;
        let mut data = BTreeMap::new();
        let mut data_locks = Vec::new();
        for blob in problem.blobs().map(|blob| blob.digest).collect::<HashSet<_>>() {
            let lock = self.tasks.lock().await.lock_of(blob);
            data_locks.push(lock.clone());
            let _turn = lock.lock().await;
            data.insert(blob, self.fetch(client, blob).await?);
        }
        let mut tasks = self.tasks.lock().await;
        let task = Arc::new(Task::with_digest(digest, problem, data));
        tasks.recent.insert(0, task.clone());
        tasks.recent.truncate(RECENT);
        tasks.in_use.retain(|_, task| task.strong_count() > 0);
        tasks.in_use.insert(digest, Arc::downgrade(&task));
        let kept =
            tasks.in_use.values().filter_map(Weak::upgrade).flat_map(|task| task.data.clone().into_values());
        let kept = kept.chain(tasks.fetching.keys().map(|file| self.folder.join(file.to_string())));
        evict(&self.folder, self.limit, &kept.collect()).context("cannot clean up the download cache")?;
        Ok(task)
    }

    async fn fetch(&self, client: &Client, digest: Digest) -> anyhow::Result<PathBuf> {
        let path = self.folder.join(digest.to_string());
        let cached = path.clone();
        if spawn_blocking(move || touch_and_hash(&cached)).await?.ok() != Some(digest) {
            let partial = files::partial_file_in(&self.folder)?;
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
