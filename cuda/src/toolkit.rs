//! Finds NVRTC and the toolkit's headers on this machine.

use std::env;
use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Unavailable;

/// Library folders below the root of a toolkit, a conda environment, a Python package or Debian.
const LIBRARY_DIRS: [&str; 4] = ["lib64", "lib", "targets/*-linux/lib", "lib/*-linux-gnu"];
/// Where CUPTI is, from NVRTC's folder or one above it: beside NVRTC, among a toolkit's extras, or in a Python package.
const CUPTI_DIRS: [&str; 3] = ["", "extras/CUPTI/lib64", "cuda_cupti/lib"];
/// NVIDIA's Python packages, below the root of an environment.
const PYTHON_PACKAGES: &str = "lib/python3*/site-packages/nvidia/cu*";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Toolkit {
    pub(crate) library: PathBuf,
    /// The folder with `cuda_fp16.h` and the like. Many kernels need none.
    pub(crate) include: Option<PathBuf>,
}

impl Toolkit {
    /// `CUDA_HOME` or `CUDA_PATH` decides if set. Otherwise the first of `LD_LIBRARY_PATH`,
    /// the `nvcc` on `PATH`, `/usr/local/cuda`, the conda or Python environment, and `/usr`.
    pub fn find() -> Result<Self, Unavailable> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let list =
            |name: &str| variable(name).map(|v| env::split_paths(&v).collect::<Vec<_>>()).unwrap_or_default();
        if let Some((name, root)) =
            ["CUDA_HOME", "CUDA_PATH"].iter().find_map(|name| Some((name, variable(name)?)))
        {
            return Self::among(&[], &[root.clone().into()]).ok_or_else(|| {
                Unavailable(format!(
                    "NVRTC (libnvrtc.so) was not found under {name}, which is {}",
                    root.display()
                ))
            });
        }
        let nvcc = list("PATH").into_iter().find_map(|dir| dir.join("nvcc").canonicalize().ok());
        let mut roots: Vec<PathBuf> =
            nvcc.iter().filter_map(|nvcc| nvcc.ancestors().nth(2)).map(Into::into).collect();
        roots.extend(["/usr/local/cuda".into(), "/opt/cuda".into()]);
        for environment in ["CONDA_PREFIX", "VIRTUAL_ENV"].into_iter().filter_map(variable).map(PathBuf::from)
        {
            roots.push(environment.clone());
            roots.extend(matches(&environment, PYTHON_PACKAGES));
        }
        roots.extend(site_packages().iter().flat_map(|folder| matches(folder, "nvidia/cu*")));
        roots.push("/usr".into());
        Self::among(&list("LD_LIBRARY_PATH"), &roots).ok_or_else(|| {
            let advice = "install the CUDA toolkit or the Python extra tunefleet[cuda], or set CUDA_HOME to where it is";
            Unavailable(format!("NVRTC (libnvrtc.so) was not found; {advice}"))
        })
    }

    fn among(library_dirs: &[PathBuf], roots: &[PathBuf]) -> Option<Self> {
        let under_roots =
            roots.iter().flat_map(|root| LIBRARY_DIRS.iter().flat_map(|dir| matches(root, dir)));
        let mut dirs = library_dirs.iter().cloned().chain(under_roots);
        let library = dirs.find_map(|dir| matches(&dir, "libnvrtc.so.*").last()?.canonicalize().ok())?;
        let near = library.ancestors().skip(2).take(2).chain(roots.iter().map(PathBuf::as_path));
        let mut includes =
            near.flat_map(|root| ["include", "../cuda_runtime/include"].map(|dir| root.join(dir)));
        let include =
            includes.find_map(|dir| dir.join("cuda_fp16.h").exists().then(|| dir.canonicalize().ok())?);
        Some(Self { library, include })
    }

    /// A program that came with NVRTC, such as `nvcc`, if it did.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        self.library
            .ancestors()
            .skip(2)
            .take(3)
            .map(|root| root.join("bin").join(name))
            .find(|path| path.is_file())
    }

    /// The library that kernels which launch kernels are linked with.
    pub fn device_runtime(&self) -> Result<PathBuf, Unavailable> {
        let beside = [
            self.library.parent().map(Path::to_owned),
            self.include.as_ref().map(|include| include.join("../lib")),
        ];
        beside.into_iter().flatten().map(|dir| dir.join("libcudadevrt.a")).find(|path| path.is_file()).ok_or_else(|| {
        Unavailable("relocatable code needs libcudadevrt.a, which is not beside NVRTC; install the whole CUDA toolkit".into())
    })
    }

    /// CUPTI, the library that reads hardware counters. One on `LD_LIBRARY_PATH` goes before the toolkit's own.
    pub fn cupti(&self) -> Result<PathBuf, Unavailable> {
        let on_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let near_nvrtc = self.library.ancestors().skip(1).take(4);
        let of_toolkit = near_nvrtc.flat_map(|folder| CUPTI_DIRS.map(|dir| folder.join(dir)));
        let mut dirs = env::split_paths(&on_path).filter(|dir| !dir.as_os_str().is_empty()).chain(of_toolkit);
        dirs.find_map(|dir| matches(&dir, "libcupti.so.*").last()).ok_or_else(|| {
            let advice =
                "install it with `pip install nvidia-cuda-cupti`, or add its folder to LD_LIBRARY_PATH";
            Unavailable(format!("CUPTI (libcupti.so) is not beside NVRTC; {advice}"))
        })
    }

    /// The library that NVRTC opens by name, and would not find outside the loader's path.
    pub(crate) fn builtins(&self) -> impl Iterator<Item = PathBuf> {
        matches(self.library.parent().unwrap_or(Path::new("/")), "libnvrtc-builtins.so.*")
    }

    pub(crate) fn include_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.include.iter().flat_map(|dir| [dir.clone(), dir.join("cccl")]).filter(|dir| dir.is_dir())
    }

    /// Debian and Ubuntu put the toolkit's headers in `/usr/include`.
    pub(crate) fn shares_folder_with_libc(&self) -> bool {
        self.include.as_ref().is_some_and(|dir| dir.join("features.h").exists())
    }

    /// Where NVRTC is.
    pub fn library(&self) -> &Path {
        &self.library
    }

    /// Such as `13.0`, or `none`.
    pub fn header_version(&self) -> String {
        let read = |dir: &PathBuf| {
            let text = std::fs::read_to_string(dir.join("cuda_runtime_api.h")).ok()?;
            let number = text.lines().find_map(|line| line.strip_prefix("#define CUDART_VERSION"))?;
            number.trim().parse().ok().map(version_text)
        };
        self.include.as_ref().map_or("none".into(), |dir| read(dir).unwrap_or_else(|| "unknown".into()))
    }
}

/// The folder of Python's packages, if this code runs as a module of one. No variable names an environment that was
/// not activated, such as a notebook's.
#[allow(unsafe_code)]
fn site_packages() -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the call fills in the struct, and the name in it lasts as long as this code is loaded.
    let own_file = unsafe {
        let is_known = libc::dladdr(site_packages as *const _, found.as_mut_ptr()) != 0;
        let name = Some(found.assume_init().dli_fname).filter(|name| is_known && !name.is_null())?;
        OsStr::from_bytes(CStr::from_ptr(name).to_bytes())
    };
    Path::new(own_file)
        .ancestors()
        .nth(2)
        .filter(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages"))
        .map(Path::to_owned)
}

/// CUDA writes 12.6 as 12060.
pub(crate) fn version_text(number: i32) -> String {
    format!("{}.{}", number / 1000, number % 1000 / 10)
}

fn matches(root: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let root = glob::Pattern::escape(&root.to_string_lossy());
    glob::glob(&format!("{root}/{pattern}")).into_iter().flatten().flatten()
}
