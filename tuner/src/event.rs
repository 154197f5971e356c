//! What the library reports while it works.

use std::fmt::Display;
use std::sync::Arc;

use tunefleet_shared::wire::JobStatus;

#[derive(Debug)]
pub enum Event<'a> {
    /// Something that the user may want to know.
    Note(String),
    /// Something that the user should look into. The work goes on.
    Warning(String),
    /// One part of the work has failed, and the rest goes on.
    Error(String),
    /// The latest state of the job that is being followed.
    Progress(&'a JobStatus),
    /// No more progress will come for that job.
    EndOfProgress,
}

#[derive(Clone)]
pub(crate) struct Events(Arc<dyn Fn(Event<'_>) + Send + Sync>);

impl Events {
    pub(crate) fn new(on_event: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_event))
    }

    pub(crate) fn send(&self, event: Event<'_>) {
        (self.0)(event);
    }

    pub(crate) fn note(&self, text: impl Display) {
        self.send(Event::Note(text.to_string()));
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.send(Event::Warning(text.to_string()));
    }
}
