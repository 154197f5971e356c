//! A configuration that has been compiled, with all that it takes to launch it.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Binary, Geometry, Language, Passed, Precision};

/// One launch of a candidate.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    #[serde(serialize_with = "code_only")]
    pub binary: Arc<Binary>,
    /// A digest of the binary's image.
    pub code: Digest,
    /// Whether a launch can leave something behind in its process, which the next candidate would find.
    pub leaves_state: bool,
    /// Whether its loaded code keeps nothing from one launch to the next, and so can serve later candidates.
    pub is_reusable: bool,
    pub geometry: Geometry,
    pub arguments: Vec<Passed>,
    /// What to copy to the kernel's device variables, by their names.
    pub symbols: Vec<(String, Passed)>,
    pub language: Language,
    /// Whether Kernel Launcher will launch it, so that its limits hold.
    pub is_plain_capture: bool,
    /// Whether a host function returns a result: its own time, or a checker's verdict.
    pub returns: bool,
}

/// The process that launches a binary needs neither its log nor its portable image, so they are not sent.
fn code_only<S: Serializer>(binary: &Binary, serializer: S) -> Result<S::Ok, S::Error> {
    let code = Binary {
        image: binary.image.clone(),
        symbol: binary.symbol.clone(),
        options: binary.options.clone(),
        variables: binary.variables.clone(),
        is_relocatable: binary.is_relocatable,
        synchronizes_grid: binary.synchronizes_grid,
        ..Binary::default()
    };
    code.serialize(serializer)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// The launches, which run in order and are timed as one.
    pub steps: Vec<Step>,
    /// The user's function that judges the outputs.
    pub checker: Option<Step>,
    pub precision: Precision,
}

impl Candidate {
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(&self.checker)
    }

    pub fn leaves_state(&self) -> bool {
        self.steps.iter().any(|step| step.leaves_state)
    }

    /// A digest that is equal for candidates that do exactly the same on the device.
    pub fn identity(&self) -> Digest {
        let parts: Vec<_> = self
            .all_steps()
            .map(|step| (step.code, &step.binary.symbol, step.geometry, &step.arguments, &step.symbols))
            .collect();
        Digest::of(&(parts, &self.precision))
    }
}
