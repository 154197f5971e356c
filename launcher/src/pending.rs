//! What needs a copy of a launch: a capture, a submission, or the start of online tuning.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cudarc::driver::CudaStream;
use tunefleet_shared::capture;
use tunefleet_shared::problem::ProblemSize;

use crate::blueprint::Recording;
use crate::cache::{OnDevice, Ready};
use crate::logging::say;
use crate::{Arg, Match, Result, WisdomKernel, unpoisoned};

/// A kernel does each action for at most this many sizes, so that an application with ever new sizes fills no disk and no queue.
const MAX_SIZES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Action {
    Capture,
    Submit,
    Tune,
}

/// Which of capture, submit and online tuning are still pending for one size on one device.
pub(crate) struct PendingActions([AtomicBool; 3]);

/// What a kernel has done of the actions, and when it is to capture next.
pub(crate) struct ActionLog {
    /// Launches until the one that the application wants captured, that one included.
    asked_in: AtomicU64,
    /// Launches to pass before a pattern captures one.
    skip: AtomicU64,
    /// With the name of the device, unless that does not matter.
    done: Mutex<HashSet<(Action, String, ProblemSize)>>,
}

/// Lowers a counter unless it is zero, and returns what it was.
fn count_down(counter: &AtomicU64) -> u64 {
    counter.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).unwrap_or(0)
}

impl ActionLog {
    pub(crate) fn new(skip: u64) -> Self {
        Self { asked_in: AtomicU64::new(0), skip: AtomicU64::new(skip), done: Mutex::default() }
    }

    pub(crate) fn capture_after(&self, skip: u64) {
        self.asked_in.store(skip.saturating_add(1), Relaxed);
    }

    pub(crate) fn forget_online(&self) {
        unpoisoned(self.done.lock()).retain(|(action, ..)| *action != Action::Tune);
    }

    fn claim(&self, action: Action, device: &str, size: ProblemSize) -> bool {
        let mut done = unpoisoned(self.done.lock());
        done.iter().filter(|(done, on, _)| *done == action && on == device).count() < MAX_SIZES
            && done.insert((action, device.into(), size))
    }
}

impl WisdomKernel {
    pub(crate) fn pending_actions(&self, quality: Match) -> PendingActions {
        let is_tuned = matches!(quality, Match::Exact | Match::Chosen);
        #[cfg(feature = "follow")]
        let submits = self.feed.is_some() && self.settings.submit.is_some();
        #[cfg(not(feature = "follow"))]
        let submits = false;
        let pending = [
            self.settings.captures(self.key(), is_tuned),
            submits && !is_tuned,
            self.settings.online.is_some() && !is_tuned,
        ];
        PendingActions(pending.map(AtomicBool::new))
    }

    pub(crate) fn has_pending_actions(&self, on: &OnDevice, ready: &Ready) -> bool {
        self.actions.asked_in.load(Relaxed) > 0
            || on.online.is_active()
            || ready.pending.0.iter().any(|action| action.load(Relaxed))
    }

    /// Launches, and captures or tunes as is pending. Only a failure of the launch itself is an error.
    pub(crate) fn launch_with_actions(
        &self,
        stream: &CudaStream,
        on: &OnDevice,
        ready: &Ready,
        size: ProblemSize,
        args: &[Arg],
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (key, folder, name) = (self.key(), &self.settings.capture_dir, on.device.class.name.as_str());
        let take = |action, device| {
            ready.pending.0[action as usize].swap(false, Relaxed) && self.actions.claim(action, device, size)
        };
        let is_due =
            ready.pending.0[Action::Capture as usize].load(Relaxed) && count_down(&self.actions.skip) == 0;
        let is_wanted =
            is_due && take(Action::Capture, "") && !folder.join(capture::file_name(key, size)).exists();
        let (mut captures, mut submits) =
            (count_down(&self.actions.asked_in) == 1 || is_wanted, take(Action::Submit, name));
        if let Some(file) = self.blueprint.file.as_ref().filter(|_| captures || submits) {
            say!(Warn, "`{key}` is not captured; tune its problem file, {}", file.display());
            (captures, submits) = (false, false);
        }
        let tuner = on.online.vacancy().filter(|_| take(Action::Tune, name)).zip(self.settings.online);
        let Some(signature) = on.signature.get().filter(|_| captures || submits || tuner.is_some()) else {
            return launch();
        };

        let before = Recording::before(stream, size, signature, args);
        launch()?;
        let Ok(recording) = before
            .and_then(|recording| recording.after(stream))
            .inspect_err(|error| say!(Warn, "cannot copy the launch of `{key}`: {error}"))
        else {
            return Ok(());
        };
        if captures {
            match self.blueprint.capture(&recording, folder) {
                Ok(path) => say!(Info, "`{key}` is captured in {}", path.display()),
                Err(error) => say!(Warn, "cannot capture `{key}`: {error}"),
            }
        }
        if !recording.shows_output() {
            let loss =
                if submits || tuner.is_some() { "it is not tuned" } else { "the capture has no reference" };
            say!(
                Warn,
                "the launch of `{key}` at {size} changed no array, so no output can be verified and {loss}"
            );
            return Ok(());
        }
        if let Some((vacancy, budget)) = tuner
            && let Err(error) = vacancy.start(
                stream,
                &on.device,
                &self.blueprint,
                signature,
                &recording,
                &ready.config,
                budget,
            )
        {
            say!(Warn, "cannot tune `{key}` online: {error}");
        }
        #[cfg(feature = "follow")]
        if let Some((feed, budget)) = self.feed.as_ref().zip(self.settings.submit).filter(|_| submits) {
            feed.submit(recording, on.device.class.clone(), budget);
        }
        Ok(())
    }
}
