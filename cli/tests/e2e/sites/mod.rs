//! Other people's machines: their drivers, toolkits, compiler wrappers and databases.

mod checks;
mod counters;
mod databases;
mod doctor;
mod drivers;
mod toolkits;
mod variables;

use std::process::Command;

use serde_json::Value as Json;

use crate::support::*;

const CUDA_PROBLEM: &str =
    "size = 1\n[parameters]\nA = [0, 1]\n[kernel]\nname = 'k'\nsource = 'k.cu'\nblock = 1\n";

/// A scratch folder with libraries from `cli/tests/stand_ins`, which its commands find before the real ones.
struct Site {
    scratch: Scratch,
    /// The loader would read the `$` in the scratch folder's name.
    libraries: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        Self { scratch: Scratch::new(), libraries: tempfile::tempdir().unwrap() }
    }

    fn with_nvidia_driver() -> Self {
        let site = Self::new();
        site.install("cuda.c", "libcuda.so.1", &[]);
        site.install("nvml.c", "libnvidia-ml.so.1", &[]);
        site
    }

    fn install(&self, source: &str, library: &str, flags: &[&str]) {
        let path = self.libraries.path().join(library);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).arg(path).arg(checkout("cli/tests/stand_ins").join(source));
        Ran::from(compiler.args(flags).output().unwrap()).exits(0);
    }

    fn run(&self, line: &str, variables: &[(&str, &str)]) -> Ran {
        let folder = self.libraries.path().display();
        let mut command = self.scratch.command(line);
        command.env("LD_LIBRARY_PATH", format!("{folder}:{folder}/stubs")).envs(variables.iter().copied());
        command.env("OPENCL_DYLIB_PATH", format!("{folder}/opencl.so"));
        command.output().unwrap().into()
    }

    /// `severity: message; remedy` of the doctor's one finding that has these words.
    #[track_caller]
    fn finding(&self, variables: &[(&str, &str)], words: &str) -> String {
        finding(&self.run("doctor --json", variables).json(), words)
    }
}

#[track_caller]
fn finding(all: &Json, words: &str) -> String {
    let text = |finding: &Json| {
        let [severity, message, remedy] =
            ["severity", "message", "remedy"].map(|name| finding[name].as_str().unwrap());
        assert_eq!(severity == "ok", remedy.is_empty(), "{finding}");
        format!("{severity}: {message}; {remedy}")
    };
    let found = all.as_array().unwrap().iter().map(text).find(|text| text.contains(words));
    found.unwrap_or_else(|| panic!("no `{words}` in {all:#}"))
}
