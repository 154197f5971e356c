//! What the fuzz targets share.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem::Problem;

/// Counting a larger space may rightly take seconds, which would leave the fuzzer few runs.
const MAX_COUNTED_COMBINATIONS: usize = 20_000;

/// A folder with the sources that the seeds name.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
        let folder = tunefleet_shared::files::scratch_folder().expect("a scratch folder");
        for name in ["k.c", "k.cu", "k.cl", "k.cpp"] {
            fs::write(folder.path().join(name), "void k(float* y) {}").expect("room for a source");
        }
        folder
    });
    FOLDER.path()
}

pub fn write(name: &str, contents: &[u8]) -> PathBuf {
    let path = folder().join(name);
    fs::write(&path, contents).expect("room for the input");
    path
}

/// A problem that was accepted must survive being stored, and must be safe to count and to build.
pub fn exercise(problem: &Problem) {
    let stored = problem.encode();
    assert!(Problem::decode(&stored).expect("a stored problem can be read").encode() == stored);
    let device = Attributes::typical();
    let default = problem.space.default_config();
    for launch in &problem.launches {
        drop(launch.build(problem.scope(&device), &default));
    }
    let widths = problem.space.parameters.iter().map(|parameter| parameter.values.len());
    if widths.fold(1, usize::saturating_mul) <= MAX_COUNTED_COMBINATIONS
        && let Ok(domain) = problem.domain(&device)
        && let Some(point) = domain.start()
    {
        assert!(domain.contains(&point));
    }
}
