//! Finds ROCm's libraries, without loading them.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tunefleet_shared::Digest;
use tunefleet_shared::sources::{included_names, reachable_headers};

use crate::backends::Sources;
use crate::backends::survey::{folders_in, identify_file};

const COMPILER: &str = "libhiprtc.so.";
const RUNTIME: &str = "libamdhip64.so.";
/// The library that holds the compiler proper, which hiprtc calls.
const CODE_OBJECT_MANAGER: &str = "libamd_comgr.so.";

pub(super) struct Installation {
    pub compiler: PathBuf,
    pub runtime: PathBuf,
    pub code_object_manager: Option<PathBuf>,
    /// The folder of ROCm's headers, if it is not the system's own.
    pub include: Option<PathBuf>,
}

impl Installation {
    /// What the user has named goes before the usual places.
    pub(super) fn find() -> anyhow::Result<Self> {
        let libraries_of = |root: PathBuf| [root.join("lib"), root.join("lib64")];
        let named = ["ROCM_PATH", "HIP_PATH"].into_iter().flat_map(folders_in).flat_map(libraries_of);
        let usual = folders_in("CONDA_PREFIX")
            .into_iter()
            .chain(["/opt/rocm".into(), "/usr".into()])
            .flat_map(libraries_of);
        let of_debian = PathBuf::from(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut folders = named.chain(folders_in("LD_LIBRARY_PATH")).chain(usual).chain([of_debian]);
        folders
            .find_map(|folder| Self::in_folder(&folder))
            .context("HIP is not installed (libamdhip64 and libhiprtc are needed)")
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        let include = folder.join("../include").canonicalize().ok();
        Some(Self {
            compiler: library(folder, COMPILER)?,
            runtime: library(folder, RUNTIME)?,
            code_object_manager: library(folder, CODE_OBJECT_MANAGER),
            include: include
                .filter(|include| include.join("hip").is_dir() && include != Path::new("/usr/include")),
        })
    }

    /// Such as `6.3.42134`, which ROCm puts into the library's name.
    pub(super) fn version(&self) -> String {
        self.compiler.file_name().unwrap_or_default().to_string_lossy().replace(COMPILER, "")
    }

    /// Covers the compiler, and every header of this machine that the sources could reach.
    pub(super) fn fingerprint(&self, sources: &Sources) -> Digest {
        let folders: Vec<_> = self
            .include
            .iter()
            .cloned()
            .chain(["/usr/local/include".into(), "/usr/include".into()])
            .collect();
        let headers = reachable_headers(sources.values().flat_map(|text| included_names(text)), &folders);
        let libraries =
            [&self.compiler].into_iter().chain(&self.code_object_manager).map(|path| identify_file(path));
        Digest::of(&(Vec::from_iter(libraries), Vec::from_iter(headers.values())))
    }
}

/// The file behind the versioned names that start so.
fn library(folder: &Path, start: &str) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    matching.filter_map(|entry| entry.path().canonicalize().ok()).max()
}
