//! Looks up configurations, and builds kernels with them.

use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::json;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_tuner::results::json::config;
use tunefleet_tuner::wisdom::LoadedWisdom;

use crate::session::Engine;

#[pyclass(frozen, module = "tunefleet._native")]
pub(crate) struct Wisdom(pub LoadedWisdom);

#[pymethods]
impl Wisdom {
    fn is_tuned(&self, key: &str, device: &str, size: [u64; 3]) -> bool {
        self.0.is_tuned(key, device, ProblemSize(size))
    }

    fn choose(&self, key: &str, device: &str, size: [u64; 3]) -> Option<String> {
        self.0
            .choose(key, device, ProblemSize(size))
            .map(|(names, chosen)| config(names, &chosen).to_string())
    }
}

#[pyclass(frozen, module = "tunefleet._native")]
pub(crate) struct Kernel {
    pub kernel: tunefleet_tuner::kernel::Kernel,
    pub engine: Arc<Engine>,
}

#[pymethods]
impl Kernel {
    /// The binary for a size, and how to launch it.
    fn build(&self, py: Python<'_>, wisdom: &Wisdom, size: [u64; 3]) -> PyResult<(Vec<u8>, String)> {
        let built =
            self.engine.block_on(py, async || self.kernel.build(&wisdom.0, ProblemSize(size)).await)?;
        let launch = json!({
            "config": config(&self.kernel.problem().space.names(), &built.config),
            "symbol": built.binary.symbol,
            "geometry": built.geometry,
        });
        Ok((built.binary.image.clone(), launch.to_string()))
    }
}
