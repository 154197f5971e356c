//! Shows how far the studies are: bars on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use tunefleet_shared::trial::Outcome;
use tunefleet_shared::wire::{JobStatus, Phase, Search, StudyId, StudyStatus};
use tunefleet_tuner::Event;

use super::{plain, say, title};

const LINE_INTERVAL: Duration = Duration::from_secs(5);
const BAR_STEPS: u64 = 1000;

/// Shows the library's events on standard error.
#[derive(Default)]
pub(crate) struct Console {
    /// Present while a job is followed.
    progress: Mutex<Option<Progress>>,
}

impl Console {
    pub(crate) fn show(&self, event: Event<'_>) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let text = match event {
            Event::Progress(job) => return progress.get_or_insert_with(Progress::new).show(job),
            Event::EndOfProgress => return *progress = None,
            Event::Note(text) => text,
            Event::Warning(text) => format!("warning: {text}"),
            Event::Error(text) => format!("error: {text}"),
        };
        say_above(progress.as_ref().and_then(|progress| progress.bars.as_ref()), text);
    }
}

struct Progress {
    bars: Option<MultiProgress>,
    studies: HashMap<StudyId, Watched>,
}

struct Watched {
    /// When it was first seen at work, and how far it was then.
    first: (Instant, f64),
    last_line: Instant,
    bar: Option<ProgressBar>,
    warned: bool,
    ended: bool,
}

impl Progress {
    fn new() -> Self {
        Self { bars: std::io::stderr().is_terminal().then(MultiProgress::new), studies: HashMap::new() }
    }

    fn show(&mut self, job: &JobStatus) {
        let line = |text| say_above(self.bars.as_ref(), text);
        for study in job.studies.iter().filter(|study| study.tally.trials() > 0) {
            let (now, done) = (Instant::now(), study.fraction_done(&job.settings.search));
            let new =
                || Watched { first: (now, done), last_line: now, bar: None, warned: false, ended: false };
            let watched = self.studies.entry(study.id).or_insert_with(new);
            if let Some(Outcome::Failed(failure)) = &study.tally.default
                && !std::mem::replace(&mut watched.warned, true)
            {
                line(format!("WARNING: {}: THE DEFAULT CONFIGURATION FAILS: {failure}", title(study)));
            }
            let gained = done - watched.first.1;
            let left =
                Duration::try_from_secs_f64((now - watched.first.0).as_secs_f64() * (1.0 - done) / gained)
                    .ok();
            let text = || format!("{}: {}", title(study), describe(study, &job.settings.search, left));
            if study.phase == Phase::Finished {
                if !std::mem::replace(&mut watched.ended, true) {
                    watched.bar.take().inspect(|bar| bar.finish_and_clear());
                    line(text());
                }
            } else if let Some(bars) = &self.bars {
                let bar = watched.bar.get_or_insert_with(|| bars.add(new_bar()));
                bar.set_position((done * BAR_STEPS as f64) as u64);
                bar.set_message(plain(&format!(
                    "{} | {}",
                    describe(study, &job.settings.search, left),
                    title(study)
                )));
            } else if now - watched.last_line >= LINE_INTERVAL {
                watched.last_line = now;
                line(text());
            }
        }
    }
}

fn say_above(bars: Option<&MultiProgress>, text: String) {
    match bars {
        Some(bars) => bars.suspend(|| say(text)),
        None => say(text),
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:20}] {wide_msg}").expect("a valid template");
    ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "))
}

fn planned(study: &StudyStatus, search: &Search) -> u128 {
    search.most_trials(study.space.configurations)
}

fn describe(study: &StudyStatus, search: &Search, left: Option<Duration>) -> String {
    let mut parts = vec![format!("{}/{}", study.tally.trials(), planned(study, search))];
    parts.extend(
        study
            .tally
            .best
            .as_ref()
            .filter(|_| study.phase != Phase::Finished)
            .map(|best| format!("best {}", best.time_ms)),
    );
    parts.extend(match study.phase {
        Phase::Screening => left.map(|left| format!("{} left", HumanDuration(left))),
        Phase::Finals => Some("in the finals".into()),
        Phase::Finished => Some("done".into()),
    });
    parts.join(", ")
}
