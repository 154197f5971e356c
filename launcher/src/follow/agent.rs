//! The thread that polls a coordinator and submits captures to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;
use tunefleet_client::{Client, ClientError};
use tunefleet_shared::capture::{self, SearchPaths};
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::problem::Input;
use tunefleet_shared::selector::{self, SelectorFile};
use tunefleet_shared::trial::{Millis, Protocol};
use tunefleet_shared::wire::{Entry, JobId, JobSettings, Publishing, ReleaseName, Selector, Submission};
use tunefleet_shared::wisdom::{self, WisdomFile};

use super::{Feed, Released};
use crate::blueprint::Recording;
use crate::logging::say;
use crate::wisdom::Wisdom;
use crate::{Budget, Error, Match, unpoisoned};

/// The limit for one launch in the tuner.
const TIMEOUT: Millis = Millis(10e3);

pub(super) enum Message {
    Subscribe(Weak<Feed>),
    Submit(Weak<Feed>, Recording, DeviceClass, Budget),
    Interval(Duration),
    Synchronize(mpsc::Sender<()>),
}

/// A capture that waits on the disk.
struct Pending {
    feed: Weak<Feed>,
    input: Input,
    device: DeviceClass,
    budget: Budget,
    _folder: TempDir,
}

pub(super) struct Agent {
    client: Client,
    interval: Duration,
    feeds: Vec<Weak<Feed>>,
    pending: Vec<Pending>,
    waiting: Vec<mpsc::Sender<()>>,
}

impl Agent {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            interval: Duration::from_secs(10),
            feeds: Vec::new(),
            pending: Vec::new(),
            waiting: Vec::new(),
        }
    }

    /// Runs until the application has dropped its `Coordinator` handles and the kernels that follow them.
    pub(super) async fn run(mut self, mut receiver: UnboundedReceiver<Message>) {
        let (mut messages, mut is_failing) = (Vec::new(), false);
        while tokio::time::timeout(self.interval, receiver.recv_many(&mut messages, usize::MAX)).await
            != Ok(0)
        {
            messages.drain(..).for_each(|message| self.take(message));
            let round = async { self.refresh().await.map(|()| &mut self)?.submit_all().await }.await;
            match &round {
                Ok(()) => self.waiting.drain(..).for_each(|waiter| _ = waiter.send(())),
                Err(error) if !is_failing => {
                    say!(Warn, "{error}; kernels keep the wisdom that they have, and it is tried again")
                }
                Err(_) => {}
            }
            is_failing = round.is_err();
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Subscribe(feed) => self.feeds.push(feed),
            Message::Interval(interval) => self.interval = interval.max(Duration::from_millis(10)),
            Message::Synchronize(waiter) => self.waiting.push(waiter),
            Message::Submit(feed, recording, device, budget) => {
                let Some(blueprint) = feed.upgrade().map(|feed| feed.blueprint.clone()) else { return };
                let write = || {
                    let folder = tunefleet_shared::files::scratch_folder().map_err(Error::invalid)?;
                    let path = blueprint.capture(&recording, folder.path())?;
                    let mut input = capture::read(&path, &SearchPaths::default()).map_err(Error::invalid)?;
                    // The files may have changed since the kernel was made.
                    input.problem.sources = blueprint.problem.sources.clone();
                    Ok::<_, Error>(Pending { feed, input, device, budget, _folder: folder })
                };
                self.pending.extend(
                    write().inspect_err(|error| {
                        say!(Warn, "cannot capture `{}`: {error}", blueprint.problem.key)
                    }),
                );
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), ClientError> {
        self.feeds.retain(|feed| feed.strong_count() > 0);
        let manifest = match self.client.manifest(&ReleaseName::Latest).await {
            Err(error) if error.is_not_found() => return Ok(()),
            other => other?,
        };
        for feed in self.feeds.iter().filter_map(Weak::upgrade) {
            let key = &feed.blueprint.problem.key;
            let (name, selector_name) = (wisdom::file_name(key), selector::file_name(key));
            let digests = [manifest.digest_of(&name), manifest.digest_of(&selector_name)];
            if digests == unpoisoned(feed.released.lock()).digests {
                continue;
            }
            let mut file = None;
            if let [Some(digest), of_selector] = digests {
                let text = self.client.wisdom_file(manifest.release, &name, digest).await?;
                let mut selector = Ok(None);
                if let Some(digest) = of_selector {
                    selector = match self.client.wisdom_file(manifest.release, &selector_name, digest).await {
                        Ok(text) => SelectorFile::parse(&text).map(Some).map_err(Error::invalid),
                        Err(error) if error.is_transient() => return Err(error),
                        Err(error) => Err(Error::invalid(error)),
                    };
                }
                let origin = format!("{name} of release {}", manifest.release);
                say!(Info, "taking {origin}");
                let accepted =
                    feed.blueprint.accept(WisdomFile::open(&text).map_err(Error::invalid), &origin);
                file = accepted.map(|file| Arc::new(Wisdom::new(file, selector, &origin)));
            }
            feed.replace(Released { digests, file });
        }
        Ok(())
    }

    async fn submit_all(&mut self) -> Result<(), ClientError> {
        while let Some(own @ Pending { feed, input, device, .. }) = self.pending.last() {
            let is_tuned = |feed: Arc<Feed>| {
                let picked =
                    feed.file().and_then(|file| feed.blueprint.pick(&[&file], device, input.problem.size));
                matches!(picked, Some((Match::Exact, _)))
            };
            if !feed.upgrade().is_some_and(is_tuned) {
                match self.submit(own).await {
                    Ok(job) => say!(Info, "{} is submitted as job {job}", input.problem.title()),
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => say!(Warn, "{} is not submitted: {error}", input.problem.title()),
                }
            }
            self.pending.pop();
        }
        Ok(())
    }

    async fn submit(&self, Pending { input, device, budget, .. }: &Pending) -> Result<JobId, ClientError> {
        let entry = Entry {
            problem: self.client.upload(input).await?,
            devices: Selector::Named(vec![device.name.clone()]),
            incumbents: BTreeMap::new(),
            needs: input.problem.needs(),
            priors: Vec::new(),
        };
        let protocol = Protocol { timeout_ms: TIMEOUT, ..Protocol::default() };
        let settings = JobSettings { search: budget.search(), protocol, ..JobSettings::default() };
        let publishing = Publishing { channel: self.client.channel().clone(), ..Publishing::default() };
        let submission = Submission { entries: vec![entry], settings, publishing, ..Submission::default() };
        Ok(self.client.submit(&submission).await?.job)
    }
}
