//! What every back end must do: right results, each way to fail, restored arrays, true times, and going on after a
//! crash. `cli/tests/conformance` has one kernel for each language, and one problem file for them all.

use std::path::Path;
use std::process::Command;

use crate::hip::StandIn;
use crate::support::*;

/// Each value of the kernels' `BEHAVIOUR`, in order, with the start of what must be said of it.
const BEHAVIOURS: [(&str, &str); 10] = [
    ("right", "ok"),
    ("does not compile", "compile_error"),
    ("writes nothing", "wrong_output total, index 0:"),
    ("has one wrong element", "wrong_output total, index 77:"),
    ("destroys its input", "wrong_output step"),
    ("overruns its output", "wrong_output total was written past its end"),
    ("crashes", "crashed"),
    ("hangs", "timeout"),
    ("right, after the crash and the hang", "ok"),
    ("right, and slow", "ok"),
];
/// The slow kernel does thousands of times the work. The timer must show at least this factor of it.
const LEAST_SLOWDOWN: f64 = 3.0;

struct Subject<'a> {
    /// The lines of its `[kernel]` table.
    kernel: &'a str,
    /// The behaviours that its language cannot show.
    impossible: &'a [&'a str],
    /// Where its `libamdhip64` is, if that is a stand-in.
    rocm: Option<&'a Path>,
}

const C: Subject =
    Subject { kernel: "name = 'accumulate'\nsource = 'kernel.c'", impossible: &[], rocm: None };
const CUDA: Subject = Subject { kernel: "name = 'accumulate'\nsource = 'kernel.cu'\nblock = 64", ..C };
const HIP: Subject =
    Subject { kernel: "name = 'accumulate'\nsource = 'kernel.cu'\nlanguage = 'hip'\nblock = 64", ..C };
const OPENCL: Subject = Subject { kernel: "name = 'accumulate'\nsource = 'kernel.cl'\nblock = 64", ..C };
/// A shader has no pointers, and a driver may drop its writes past the end of a buffer.
const VULKAN: Subject = Subject {
    kernel: "source = 'kernel.comp'\nblock = 64",
    impossible: &["overruns its output", "crashes"],
    rocm: None,
};

impl Subject<'_> {
    fn conforms(&self) {
        let scratch = Scratch::new();
        let folder = located("TUNEFLEET_TEST_CASES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"))
            .join("../conformance");
        for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap()) {
            scratch.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        let possible =
            (0..).zip(BEHAVIOURS).filter(|(_, (behaviour, _))| !self.impossible.contains(behaviour));
        let (numbers, expected): (Vec<i32>, Vec<&str>) =
            possible.map(|(number, (_, said))| (number, said)).unzip();
        let problem = scratch.read("problem.toml");
        scratch.write(
            "problem.toml",
            format!("{problem}\n[parameters]\nBEHAVIOUR = {numbers:?}\n[kernel]\n{}", self.kernel),
        );

        let tuned = self
            .run(scratch.command("tune problem.toml -s exhaustive --timeout 8 --results trials.csv --json"));
        let trials = read_csv(scratch.path("trials.csv"));
        assert_outcomes(
            &Vec::from_iter(trials.iter().map(|trial| format!("{} {}", trial["status"], trial["reason"]))),
            &expected,
        );
        // The kernel adds to its output, so it is right more than once only if that is restored in between.
        let winner = &tuned.json()[0]["winner"];
        assert_eq!(winner["verified"], true);
        assert!([0, 8].contains(&winner["config"]["BEHAVIOUR"].as_i64().unwrap()), "{winner}");
        let slow: f64 = trials.last().unwrap()["time_ms"].parse().unwrap();
        let quick = winner["time_ms"].as_f64().unwrap();
        assert!(quick > 0.0 && slow > LEAST_SLOWDOWN * quick, "{slow} ms beside {quick} ms");
    }

    fn run(&self, mut command: Command) -> Ran {
        command.envs(self.rocm.map(|folder| ("ROCM_PATH", folder)));
        Ran::from(command.output().unwrap()).exits(0)
    }
}

#[test]
fn the_processor_conforms() {
    C.conforms();
}

#[test]
#[ignore = "needs OpenCL"]
fn opencl_conforms() {
    OPENCL.conforms();
}

#[test]
#[ignore = "needs Vulkan and glslang"]
fn vulkan_conforms() {
    VULKAN.conforms();
}

#[test]
#[ignore = "needs a C++ compiler"]
fn hip_conforms_on_a_stand_in_for_the_processor() {
    Subject { rocm: Some(StandIn::on_processor().root()), ..HIP }.conforms();
}

mod gpu {
    use super::*;

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn cuda_conforms() {
        CUDA.conforms();
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU, and the toolkit in CUDA_HOME"]
    fn hip_conforms_on_a_stand_in_that_forwards_to_cuda() {
        Subject { rocm: Some(StandIn::on_cuda().root()), ..HIP }.conforms();
    }

    #[test]
    #[ignore = "needs an AMD GPU and ROCm"]
    fn amd_hardware_conforms() {
        HIP.conforms();
    }
}
