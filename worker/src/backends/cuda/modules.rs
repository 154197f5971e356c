//! Keeps loaded code, since the studies of a kernel's sizes launch the same binaries and loading takes longer than a
//! short trial.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tunefleet_cuda::driver::{Context, Module, link_device_runtime};
use tunefleet_measure::{Fault, Step};
use tunefleet_shared::Digest;
use tunefleet_shared::problem::Binary;
use tunefleet_shared::trial::FailureKind;

use super::compiler::device_runtime;

/// The size of all kept images, which is about the device memory that they take.
const KEPT_BYTES: u64 = 64 << 20;
/// Each counts as at least this large, which limits their number.
const MIN_MODULE_BYTES: u64 = 64 << 10;
/// With less free memory than this, it is not one kernel's code or stack that does not fit.
const NEARLY_FULL_BYTES: u64 = 64 << 20;

#[derive(Clone)]
struct ByImage;

impl Weighter<Digest, (Arc<Module>, u64)> for ByImage {
    fn weight(&self, _: &Digest, (_, bytes): &(Arc<Module>, u64)) -> u64 {
        MIN_MODULE_BYTES.max(*bytes)
    }
}

pub(super) struct Modules {
    context: Context,
    kept: Cache<Digest, (Arc<Module>, u64), ByImage>,
}

impl Modules {
    pub(super) fn new(context: Context) -> Self {
        Self {
            context,
            kept: Cache::with_weighter((KEPT_BYTES / MIN_MODULE_BYTES) as usize, KEPT_BYTES, ByImage),
        }
    }

    /// The code of a step. Code that could remember an earlier trial is loaded anew.
    pub(super) fn get(&self, step: &Step) -> Result<Arc<Module>, Fault> {
        let Step { binary, geometry, .. } = step;
        if !step.is_reusable {
            return self.load(binary);
        }
        // These settings are made on the loaded code, and stay with it.
        let settings = (step.is_plain_capture, geometry.shared_memory, geometry.carveout, geometry.cluster);
        let key = Digest::of(&(step.code, settings));
        let load = || self.load(binary).map(|module| (module, binary.image.len() as u64));
        self.kept.get_or_insert_with(&key, load).map(|(module, _)| module)
    }

    fn load(&self, binary: &Binary) -> Result<Arc<Module>, Fault> {
        let context = self.context;
        let loaded = if binary.is_relocatable {
            let runtime = device_runtime().map_err(Fault::machine)?;
            context.enter().map_err(Fault::machine)?;
            link_device_runtime(&binary.image, &runtime).and_then(|linked| Module::load(context, &linked))
        } else {
            Module::load(context, &binary.image)
        };
        loaded.map_err(|log| match is_nearly_full(context) {
            true => Fault::machine(log),
            false => Fault::config(FailureKind::CompileError, log),
        })
    }
}

/// Whether the driver must compile or link it when it is loaded.
pub(super) fn needs_compiling(binary: &Binary) -> bool {
    binary.is_relocatable || !binary.image.starts_with(&object::elf::ELFMAG)
}

/// If another process has filled the device, any configuration would fail.
pub(super) fn is_nearly_full(context: Context) -> bool {
    context.free_bytes().is_ok_and(|free| free < NEARLY_FULL_BYTES)
}
