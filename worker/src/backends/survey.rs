//! What a machine brings to a problem: its programs, headers, libraries and environment variables.
//!
//! A stored trial or binary is reused only where all of these are as they were.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tunefleet_shared::Digest;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Language, Launch, Problem};
use tunefleet_shared::sources::possible_words;

use super::{Sources, registry};

/// Only this much of a program or library is read. A larger one has the hash of its build near its start.
const IDENTIFYING_BYTES: u64 = 4 << 20;

/// The starts of the names of variables that change what any program on the processor does.
const HOST_VARIABLES: [&str; 6] = ["LD_", "PYTHONPATH", "MALLOC_", "MKL_", "OPENBLAS_", "BLIS_"];
/// Variables with these parts in their names only choose a device, or say where something lies whose contents
/// are surveyed. They differ between the jobs of a cluster, which must still share their trials.
const NEUTRAL_VARIABLES: [&str; 17] = [
    "ROCM_PATH",
    "HIP_PATH",
    "ZE_AFFINITY_MASK",
    "LICENSE",
    "VISIBLE_DEVICES",
    "DEVICE_ORD",
    "CACHE",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDA_VERSION",
    "CUDA_MPS_PIPE",
    "CUDA_MPS_LOG",
    "NVIDIA_",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "GPU_UUID",
];

/// All that one launch can ask of the machine, over all its configurations.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolUse {
    pub language: Language,
    /// Empty for the language's usual one.
    pub compilers: Vec<String>,
    pub generators: Vec<String>,
    pub flags: Vec<String>,
}

impl ToolUse {
    /// Those of all of a problem's launches on a back end, each once.
    pub(crate) fn of(problem: &Problem, backend: BackendKind) -> Vec<Self> {
        let words = |exprs: &[_]| possible_words(exprs, &problem.space, problem.size);
        let of_launch = |launch: &Launch| Self {
            language: launch.language,
            compilers: words(launch.compiler.as_slice()),
            generators: words(launch.generator.get(..1).unwrap_or_default()),
            flags: if launch.language.is_host_code() || launch.uses_nvcc() {
                words(&launch.flags)
            } else {
                Vec::new()
            },
        };
        let mut all: Vec<_> = problem.all_launches().map(|launch| of_launch(&launch.on(backend))).collect();
        all.dedup();
        all
    }

    /// Whether it runs programs of this machine, which must be surveyed in a child process.
    pub(crate) fn runs_programs(&self) -> bool {
        self.language.runs_programs() || !self.generators.is_empty() || !self.compilers.is_empty()
    }
}

/// A digest of all on this machine that these uses reach.
pub(crate) fn survey(uses: &[ToolUse], sources: &Sources) -> anyhow::Result<Digest> {
    let mut parts = Vec::new();
    for tool_use in uses {
        let backend = registry::get(tool_use.language.backend())?;
        let mut prefixes = Vec::from(backend.capabilities().environment);
        if tool_use.runs_programs() {
            prefixes.extend(HOST_VARIABLES.iter().chain(super::host::ENVIRONMENT));
        }
        let generators: Vec<_> = tool_use.generators.iter().map(|name| identify_program(name)).collect();
        parts.push((
            backend.survey(tool_use, sources)?,
            generators,
            variables(&prefixes, tool_use.runs_programs().then_some(sources)),
        ));
    }
    Ok(Digest::of(&parts))
}

/// Those that start with a prefix, and those that the sources of programs may read.
fn variables(prefixes: &[&str], programs: Option<&Sources>) -> BTreeMap<String, String> {
    let readers: Vec<_> =
        programs.into_iter().flat_map(Sources::values).filter(|text| may_read_variables(text)).collect();
    let is_read = |name: &str| {
        let spellings =
            [format!("\"{name}\""), format!("'{name}'"), format!("${name}"), format!("${{{name}")];

        name.len() > 1 && readers.iter().any(|text| spellings.iter().any(|spelling| text.contains(spelling)))
    };
    let matters = |(name, _): &(String, String)| {
        (prefixes.iter().any(|prefix| name.starts_with(prefix)) || is_read(name))
            && !NEUTRAL_VARIABLES.iter().any(|part| name.contains(part))
    };
    let as_text =
        std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    as_text.filter(matters).collect()
}

/// Whether it is a script, or has `getenv`, `os.environ` or Fortran's `get_environment_variable` in it.
fn may_read_variables(text: &str) -> bool {
    text.starts_with("#!")
        || ["getenv", "environ", "GETENV", "ENVIRON"].iter().any(|word| text.contains(word))
}

/// The folders in a variable such as `PATH`.
pub(super) fn folders_in(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable).map(|list| std::env::split_paths(&list).collect()).unwrap_or_default()
}

/// None if it is not installed, or is among the problem's own sources.
pub(super) fn identify_program(name: &str) -> Option<Digest> {
    folders_in("PATH")
        .iter()
        .filter(|_| !name.starts_with("./"))
        .find_map(|folder| identify_file(&folder.join(name)))
}

/// A digest that is the same for copies of a file on other machines.
pub(super) fn identify_file(path: &Path) -> Option<Digest> {
    let length = path.metadata().ok().filter(|found| found.is_file())?.len();
    let mut start = Vec::new();
    File::open(path).ok()?.take(IDENTIFYING_BYTES).read_to_end(&mut start).ok()?;
    Some(Digest::of(&(length, Digest::of_bytes(&start))))
}
