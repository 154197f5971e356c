//! Runs a coordinator as a service.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpSocket, lookup_host};
use tokio_util::sync::CancellationToken;
use tunefleet_coordinator::{Coordinator, Location, Pool, Settings, Tls};
use tunefleet_worker::host_name;

use crate::connection::token_variable;
use crate::error::{OrBadInput, Result};
use crate::state::{self, State};

/// How many connections may wait to be accepted, as a whole fleet's do after a restart.
const BACKLOG: u32 = 4096;

pub struct ServeOptions {
    /// The address and port.
    pub listen: String,
    /// A `postgres://` URL. By default the database is SQLite in the state folder.
    pub database: Option<String>,
    /// A folder or the URL of a bucket. By default the store is in the state folder.
    pub store: Option<String>,
    pub state: Option<PathBuf>,
    pub tls: Option<Tls>,
    /// How long a silent worker keeps its shards.
    pub lease: Duration,
    /// How much of what workers compile is kept for other workers.
    pub shared_cache_bytes: u64,
    pub allow_replay: bool,
    /// Whether anyone may download releases without a token.
    pub public_wisdom: bool,
    pub webhook: Option<String>,
    /// Where the workers of pools reach this coordinator. By default it is this host's name and the port.
    pub advertise: Option<String>,
    pub pools: BTreeMap<String, Pool>,
}

/// A coordinator that is open and listening, and does not answer yet.
pub struct Server {
    coordinator: Arc<Coordinator>,
    listener: TcpListener,
    scheme: &'static str,
    _state: Option<State>,
}

impl ServeOptions {
    /// The pools, with all that they leave to the coordinator filled in.
    pub fn complete_pools(&self) -> Result<BTreeMap<String, Pool>> {
        let advertised = self.advertise.clone().unwrap_or_else(|| self.own_url());
        let complete = |(name, pool): (&String, &Pool)| {
            let pool = pool.clone().complete(name, &advertised, || Ok(state::pools(&self.folder()?)));
            Ok((name.clone(), pool.with_context(|| format!("the pool `{name}`"))?))
        };
        self.pools.iter().map(complete).collect::<anyhow::Result<_>>().or_bad_input()
    }

    /// Opens the database and the store, and makes sure that there is an admin token.
    pub async fn open(&self) -> Result<Server> {
        let pools = self.complete_pools()?;
        let settings = self.settings().or_bad_input()?;
        let state =
            self.database.is_none().then(|| State::take_now(&self.folder()?)).transpose().or_bad_input()?;
        allow_many_connections();
        let listener = listen(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))
            .or_bad_input()?;
        let coordinator = Coordinator::open_with_pools(settings, pools).await?;
        match token_variable() {
            Some(token) => coordinator.add_admin(&token).await?,
            None if coordinator.has_admin().await? => {}
            None => coordinator.add_admin(&write_first_token(&self.folder()?)?).await?,
        }
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        if self.tls.is_none() && !is_loopback {
            tracing::warn!("tokens cross the network unencrypted; give --tls-cert and --tls-key");
        }
        if is_loopback && self.advertise.is_none() && self.pools.values().any(|pool| pool.server.is_none()) {
            tracing::warn!("workers on other machines cannot reach loopback; give --listen 0.0.0.0:PORT");
        }
        Ok(Server { coordinator, listener, scheme: self.scheme(), _state: state })
    }

    fn folder(&self) -> anyhow::Result<PathBuf> {
        state::named_or_default(self.state.as_deref(), "serve")
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// The address that it listens on, or the host's name where that is every address.
    fn own_url(&self) -> String {
        match self.listen.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_unspecified() => {
                format!("{}://{}:{}", self.scheme(), host_name(), address.port())
            }
            _ => format!("{}://{}", self.scheme(), self.listen),
        }
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let locate = |given: &Option<String>, flag: &str, embedded: fn(&Path) -> PathBuf| match given {
            Some(text) => text.parse::<Location>().with_context(|| format!("{flag} is not a valid URL")),
            None => Ok(Location::Path(embedded(&self.folder()?))),
        };
        Ok(Settings {
            database: locate(&self.database, "--database", state::database)?,
            store: locate(&self.store, "--store", state::store)?,
            tls: self.tls.clone(),
            lease: self.lease,
            allow_replay: self.allow_replay,
            cache_bytes: self.shared_cache_bytes,
            public_wisdom: self.public_wisdom,
            webhook: self
                .webhook
                .as_deref()
                .map(str::parse)
                .transpose()
                .context("--webhook is not a valid URL")?,
            private_token: None,
            private_wisdom: None,
        })
    }
}

impl Server {
    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        tracing::info!(url = format!("{}://{}", self.scheme, self.listener.local_addr()?), "listening");
        let coordinator = self.coordinator.clone();
        tokio::spawn(async move {
            stop.cancelled().await;
            coordinator.stop();
        });
        Ok(self.coordinator.serve(self.listener).await?)
    }
}

async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let address = lookup_host(address).await?.next().context("the name has no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket.listen(BACKLOG)?.into_std()?)
}

/// Each device keeps up to three connections, and the usual soft limit is 1,024 files.
fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The file is written before the token is stored, so that no token exists that nobody has.
fn write_first_token(folder: &Path) -> anyhow::Result<String> {
    let secret = tunefleet_coordinator::new_secret();
    let path = state::admin_token(folder);
    let write = || {
        std::fs::create_dir_all(folder)?;
        // A temporary file is private from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{secret}")?;
        file.persist(&path)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    tracing::info!(file = %path.display(), "the admin token is written");
    Ok(secret)
}
