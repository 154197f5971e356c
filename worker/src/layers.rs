//! Tests that the modules keep to the layers that the crate's documentation lists.

use std::path::{Path, PathBuf};

/// Each module may use only those before it.
const LAYERS: [&str; 8] =
    ["eviction", "task", "worker_device", "backends", "process", "build", "devices", "agent"];
/// In lower case.
const NAMES_OF_BACK_ENDS: [&str; 10] = [
    "cuda",
    "nvrtc",
    "nvml",
    "opencl",
    "fortran",
    "hiprtc",
    "vulkan",
    "triton",
    "backendkind::",
    "language::",
];

/// The path and the text of each file of a module.
fn files_of(module: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut unvisited = vec![root.join(module), root.join(format!("{module}.rs"))];
    let mut files = Vec::new();
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Ok(text) = std::fs::read_to_string(&path) {
            files.push((path, text));
        }
    }
    assert!(!files.is_empty(), "there is no module {module}");
    files
}

#[test]
fn no_module_uses_a_later_one() {
    for (position, module) in LAYERS.iter().enumerate() {
        for (path, text) in files_of(module) {
            for used in text.split("crate::").skip(1) {
                let is_allowed = LAYERS[..=position].iter().any(|earlier| used.starts_with(earlier));
                assert!(is_allowed, "{} uses crate::{}", path.display(), used.lines().next().unwrap());
            }
        }
    }
}

#[test]
fn only_the_back_ends_name_one() {
    for module in LAYERS.into_iter().filter(|&module| module != "backends").chain(["lib"]) {
        for (path, text) in files_of(module) {
            let named = NAMES_OF_BACK_ENDS.iter().find(|name| text.to_lowercase().contains(*name));
            assert_eq!(named, None, "in {}", path.display());
        }
    }
}
