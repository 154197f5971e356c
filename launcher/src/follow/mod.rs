//! Following a coordinator. All talk with it happens on a thread of its own.

mod agent;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tunefleet_client::Client;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::wire::Channel;

use tunefleet_shared::{Digest, Invalid};

use self::agent::{Agent, Message};
use crate::blueprint::{Blueprint, Recording};
use crate::wisdom::Wisdom;
use crate::{Budget, Error, Settings, unpoisoned};

/// A coordinator that kernels take their wisdom from. No launch ever waits for it.
///
/// ```no_run
/// use std::time::Duration;
/// use tunefleet_launcher::{Budget, Coordinator, Settings};
///
/// let coordinator = Coordinator::from_env()?;
/// Settings::global().follow(&coordinator).submit_captures(Budget::Time(Duration::from_secs(600))).make_global();
/// # Ok::<(), tunefleet_launcher::Error>(())
/// ```
#[derive(Clone)]
pub struct Coordinator(UnboundedSender<Message>);

impl Coordinator {
    /// `servers` is one address, or several with commas between them. The token needs the role `read`, or
    /// `submit` to submit captures. `authority` is a PEM certificate to trust besides the system's.
    pub fn new(servers: &str, token: &str, authority: Option<&[u8]>) -> Result<Self, Error> {
        Self::in_channel(Channel::default().as_str(), servers, token, authority)
    }

    /// Like [`Coordinator::new`], for the releases of another channel than `default`. Captures are submitted to it too.
    pub fn in_channel(
        channel: &str,
        servers: &str,
        token: &str,
        authority: Option<&[u8]>,
    ) -> Result<Self, Error> {
        let client = Client::new(servers, token.trim(), authority).map_err(Error::invalid)?;
        let client = client.in_channel(channel.parse().map_err(|error: Invalid| Error::invalid(error))?);
        let (sender, receiver) = unbounded_channel();
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            std::thread::Builder::new()
                .name("tunefleet".into())
                .spawn(move || runtime.block_on(Agent::new(client).run(receiver)))
        };
        start().map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self(sender))
    }

    /// From `TUNEFLEET_SERVER`, `TUNEFLEET_TOKEN_FILE` or `TUNEFLEET_TOKEN`, `TUNEFLEET_CA_CERT` and
    /// `TUNEFLEET_CHANNEL`.
    pub fn from_env() -> Result<Self, Error> {
        let file = |name: &str| {
            let text = std::env::var_os(name).map(|path| tunefleet_shared::read_text(path.as_ref(), 1 << 20));
            text.transpose().map_err(|error| Error::invalid(error.within(name)))
        };
        let servers = std::env::var("TUNEFLEET_SERVER")
            .map_err(|_| Error::invalid("set TUNEFLEET_SERVER to the coordinator's address"))?;
        let token =
            file("TUNEFLEET_TOKEN_FILE")?.or(std::env::var("TUNEFLEET_TOKEN").ok()).unwrap_or_default();
        let channel = std::env::var("TUNEFLEET_CHANNEL").unwrap_or_else(|_| Channel::default().to_string());
        Self::in_channel(
            &channel,
            &servers,
            &token,
            file("TUNEFLEET_CA_CERT")?.as_ref().map(String::as_bytes),
        )
    }

    /// Looks for a new release this often, and not every 10 s.
    pub fn poll_every(&self, interval: Duration) {
        let _ = self.0.send(Message::Interval(interval));
    }

    /// Waits until the kernels that exist have the latest release, and their captures are submitted.
    /// Returns whether that happened in time. A short program calls it before its first launch and before it exits.
    pub fn synchronize(&self, limit: Duration) -> bool {
        let (done, wait) = mpsc::channel();
        self.0.send(Message::Synchronize(done)).is_ok() && wait.recv_timeout(limit).is_ok()
    }

    pub(crate) fn subscribe(&self, blueprint: &Arc<Blueprint>) -> Arc<Feed> {
        let feed = Arc::new(Feed {
            coordinator: self.clone(),
            blueprint: blueprint.clone(),
            version: 0.into(),
            released: Mutex::default(),
        });
        let _ = self.0.send(Message::Subscribe(Arc::downgrade(&feed)));
        feed
    }
}

impl Settings {
    /// Also takes wisdom from the coordinator's latest release, which wins a tie with the folders.
    /// The first launch after a new release compiles its winner.
    pub fn follow(self, coordinator: &Coordinator) -> Self {
        Self { coordinator: Some(coordinator.clone()), ..self }
    }

    /// Has the coordinator tune, for this kind of device, each size that has no exact record: once for
    /// each process, and up to 16 sizes. That launch waits while its arrays are copied to the host.
    /// They are uploaded in the background, with the sources.
    pub fn submit_captures(self, budget: Budget) -> Self {
        Self { submit: Some(budget), ..self }
    }
}

/// What the coordinator has for one kernel.
pub(crate) struct Feed {
    coordinator: Coordinator,
    blueprint: Arc<Blueprint>,
    version: AtomicU64,
    released: Mutex<Released>,
}

#[derive(Default)]
struct Released {
    /// Those of the wisdom file and of its selector.
    digests: [Option<Digest>; 2],
    /// The kernel's file in the latest release, if there is a usable one.
    file: Option<Arc<Wisdom>>,
}

impl Feed {
    /// Rises when the file changes.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn file(&self) -> Option<Arc<Wisdom>> {
        unpoisoned(self.released.lock()).file.clone()
    }

    fn replace(&self, released: Released) {
        *unpoisoned(self.released.lock()) = released;
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Has the coordinator tune a launch, unless the latest release turns out to have its record.
    pub(crate) fn submit(self: &Arc<Self>, recording: Recording, device: DeviceClass, budget: Budget) {
        let _ = self.coordinator.0.send(Message::Submit(Arc::downgrade(self), recording, device, budget));
    }
}
