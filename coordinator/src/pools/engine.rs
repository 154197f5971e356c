//! What the coordinator needs of Slurm and of Kubernetes.

use std::collections::HashMap;

use super::Pool;
use super::kubernetes::Cluster;
use super::slurm::Queue;

/// What Slurm or Kubernetes says of each request that has not ended, by the request's name.
pub(super) type Listing = HashMap<String, String>;

pub(super) enum Engine<'a> {
    Slurm(Queue<'a>),
    Kubernetes(Cluster<'a>),
}

impl<'a> Engine<'a> {
    pub(super) fn of(name: &'a str, pool: &'a Pool) -> Option<Self> {
        let slurm = pool.slurm.as_ref().map(|settings| Self::Slurm(Queue { pool, settings }));
        slurm.or_else(|| Some(Self::Kubernetes(Cluster::new(name, pool, pool.kubernetes.as_ref()?))))
    }

    pub(super) async fn ask(&self, request: &str, token: &str) -> anyhow::Result<()> {
        match self {
            Self::Slurm(queue) => queue.ask(request, token).await,
            Self::Kubernetes(cluster) => cluster.ask(request, token).await,
        }
    }

    pub(super) async fn list(&self) -> anyhow::Result<Listing> {
        match self {
            Self::Slurm(queue) => queue.list().await,
            Self::Kubernetes(cluster) => cluster.list().await,
        }
    }

    /// A request that the engine does not know is no error.
    pub(super) async fn withdraw(&self, request: &str) -> anyhow::Result<()> {
        match self {
            Self::Slurm(queue) => queue.withdraw(request).await,
            Self::Kubernetes(cluster) => cluster.withdraw(request).await,
        }
    }

    /// Removes what an ended request has left behind, and returns the end of its log.
    pub(super) async fn clean_up(&self, request: &str) -> anyhow::Result<String> {
        match self {
            Self::Slurm(queue) => Ok(queue.clean_up(request)),
            Self::Kubernetes(cluster) => cluster.clean_up(request).await,
        }
    }
}
