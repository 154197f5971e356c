//! NVIDIA's compute-sanitizer, under which an executor can run.

use std::path::PathBuf;

use anyhow::Context;

use crate::backends::Sanitizer;
use crate::backends::survey::folders_in;

const PROGRAM: &str = "compute-sanitizer";
/// It changes no code, and lets a finding name its line.
pub(super) const FLAGS: [&str; 1] = ["--generate-line-info"];

const MEMORY_FINDINGS: &[&str] = &[
    "= Invalid ",
    "= Misaligned",
    "= Out-of-range",
    "= Illegal",
    "= Stack overflow",
    "= Malloc/Free",
    "= Trace/breakpoint",
];
/// A race within a warp is only a warning to the tool, but the threads of a warp need not run in step.
const RACE_FINDINGS: &[&str] = &["Race reported"];

/// The toolkit's own program goes before one on `PATH`.
pub(super) fn all() -> anyhow::Result<Vec<Sanitizer>> {
    let on_path =
        || folders_in("PATH").into_iter().map(|folder| folder.join(PROGRAM)).find(|path| path.is_file());
    let program: PathBuf = super::compiler::toolkit_program(PROGRAM)
        .or_else(on_path)
        .with_context(|| format!("--sanitize needs {PROGRAM}, which comes with the CUDA toolkit"))?;
    let tool = |name: &'static str, findings| {
        // The executor asks the driver for things that may not exist, which is no error of the kernel.
        let options =
            ["--tool", name, "--report-api-errors", "no", "--print-limit", "4", "--show-backtrace", "no"];
        let wrapper = [program.clone().into()].into_iter().chain(options.map(Into::into)).collect();
        Sanitizer { name, wrapper, environment: Vec::new(), findings, all_clear: Some("SUMMARY: 0 ") }
    };
    Ok(vec![tool("memcheck", MEMORY_FINDINGS), tool("racecheck", RACE_FINDINGS)])
}
