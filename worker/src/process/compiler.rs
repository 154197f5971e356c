//! The child process that runs compilers and generators, and lists devices.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tunefleet_measure::Fault;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Binary, Build};
use tunefleet_shared::wire::Finding;

use super::protocol::{Frame, Parent};
use crate::backends::survey::{ToolUse, survey};
use crate::backends::{CompileJob, Compiler, FoundDevice, Sources, command, registry};

/// Compilers yield to the executor, which must never wait for a core.
const NICENESS: i32 = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub work: Work<'a>,
    /// They are left out when they are those of the last request.
    pub sources: Option<Cow<'a, Sources>>,
    /// A folder of the process's own, which its parent removes.
    pub scratch: PathBuf,
}

/// Each is answered with a `Result` of what it names, or a [`Fault`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Work<'a> {
    /// Gives a [`Binary`].
    Compile { build: Box<Cow<'a, Build>>, target: Cow<'a, str> },
    /// Runs this command, and gives its output as a `String`.
    Generate(Cow<'a, [String]>),
    /// Gives the `Digest` of all on this machine that these uses reach.
    Survey(Cow<'a, [ToolUse]>),
    /// Gives a list of [`FoundDevice`].
    Discover(BackendKind),
    /// Gives a list of `Finding`.
    Examine(Box<FoundDevice>),
}

#[derive(Default)]
struct State {
    compilers: HashMap<BackendKind, Box<dyn Compiler>>,
    sources: Sources,
}

pub(super) fn serve(parent: Parent) -> anyhow::Result<()> {
    let _ = rustix::process::nice(NICENESS);
    let mut state = State::default();
    parent.serve(|Request { work, sources, scratch }: Request<'static>| {
        if let Some(sources) = sources {
            state.sources = sources.into_owned();
        }
        match work {
            Work::Compile { build, target } => Frame::of(&state.compile(&build, &target, &scratch)),
            Work::Generate(words) => Frame::of(&state.generate(&words, &scratch)),
            Work::Survey(uses) => Frame::of(&survey(&uses, &state.sources).map_err(Fault::from)),
            Work::Discover(kind) => Frame::of(&discover(kind)),
            Work::Examine(found) => Frame::of(&examine(&found)),
        }
    })
}

impl State {
    fn compile(&mut self, build: &Build, target: &str, scratch: &Path) -> Result<Binary, Fault> {
        let kind = build.language.backend();
        let compiler = match self.compilers.entry(kind) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(registry::get(kind)?.new_compiler()?),
        };
        compiler.compile(&CompileJob { sources: &self.sources, build, target, scratch })
    }

    fn generate(&self, words: &[String], scratch: &Path) -> Result<String, Fault> {
        let folder = command::write_sources(&self.sources, scratch)?;
        Ok(command::run(&mut command::command(words, folder.path()), &self.sources)?.output)
    }
}

fn discover(kind: BackendKind) -> Result<Vec<FoundDevice>, Fault> {
    Ok(registry::get(kind)?.discover()?)
}

fn examine(found: &FoundDevice) -> Result<Vec<Finding>, Fault> {
    Ok(registry::get(found.device.class.backend)?.examine(found))
}
