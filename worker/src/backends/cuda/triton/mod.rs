//! Triton kernels. Each compiler process keeps one Python process that has imported Triton, and the executor launches
//! the result like any other CUDA kernel.

mod launch;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;
use tunefleet_measure::Fault;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Binary, Element, LaunchNeeds, Signature, SignatureType};
use tunefleet_shared::trial::FailureKind;

pub(super) use self::launch::complete;
use crate::backends::faults::is_kill;
use crate::backends::{CompileJob, Compiler, Sources, command};

pub(super) const SCRIPT: &str = include_str!("compile.py");

/// Under the Python package, this process is the interpreter of the user's own environment.
fn interpreter() -> PathBuf {
    let own = std::env::args_os().next().map(PathBuf::from);
    let is_python =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    own.filter(is_python).unwrap_or_else(|| "python3".into())
}

/// Covers Triton's version and its files, the assembler among them. It runs in a child.
pub(super) fn identify_installation() -> anyhow::Result<Digest> {
    let words = [interpreter().to_string_lossy().into_owned(), "-c".into(), SCRIPT.into(), "identify".into()];
    let printed = command::run(&mut command::command(&words, Path::new("/")), &Sources::new());
    Ok(Digest::of(&printed.map_err(|fault| anyhow::anyhow!("{fault}"))?.output))
}

/// What the script answers for one build.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Compiled(Compiled),
    /// The configuration is at fault.
    Refused(String),
    /// The configuration could not be launched, so its build was not finished.
    TooLarge(String),
    /// The machine is at fault.
    Unavailable(String),
}

/// The code itself is in the files `kernel.cubin` and `kernel.ptx`, in the build's folder.
#[derive(Deserialize)]
struct Compiled {
    symbol: String,
    /// Triton's names for the types of the arguments, such as `*fp16`.
    types: Vec<String>,
    is_cooperative: bool,
    needs: LaunchNeeds,
}

#[derive(Default)]
pub(super) struct TritonCompiler {
    /// It is started at the first kernel, and ends with this process's group.
    python: Option<Child>,
}

impl TritonCompiler {
    fn ask(&mut self, request: &serde_json::Value, scratch: &Path) -> Result<Answer, Fault> {
        let mut python = match self.python.take() {
            Some(running) => running,
            None => start(scratch)?,
        };
        let mut line = String::new();
        if let Some((input, output)) = python.stdin.as_mut().zip(python.stdout.as_mut()) {
            // If the process has gone, no line comes, and its status tells why.
            drop(writeln!(input, "{request}"));
            BufReader::new(output).read_line(&mut line)?;
        }
        if !line.is_empty() {
            self.python = Some(python);
            return Ok(serde_json::from_str(&line).context("Triton's compiler gave no proper answer")?);
        }
        match python.wait()? {
            status if is_kill(status) => {
                Err(Fault::machine(format!("Triton's compiler was killed ({status})")))
            }
            status => Ok(Answer::Refused(format!("Triton's compiler crashed ({status})"))),
        }
    }
}

fn start(scratch: &Path) -> anyhow::Result<Child> {
    let mut python = Command::new(interpreter());
    python
        .args(["-c", SCRIPT, "serve"])
        .current_dir(scratch)
        .env("TMPDIR", scratch)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    python.spawn().with_context(|| format!("cannot start `{}`", interpreter().display()))
}

impl Compiler for TritonCompiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        let build = job.build;
        let folder = command::write_sources(job.sources, job.scratch)?;
        let request = json!({
            "folder": folder.path(),
            "source": build.source,
            "kernel": build.name_expression,
            "signature": build.signature,
            "options": build.defines,
            "capability": job.target,
        });
        let compiled = match self.ask(&request, job.scratch)? {
            Answer::Compiled(compiled) => compiled,
            Answer::Refused(reason) => return Err(Fault::config(FailureKind::CompileError, reason)),
            Answer::TooLarge(reason) => return Err(Fault::config(FailureKind::LaunchError, reason)),
            Answer::Unavailable(reason) => return Err(Fault::machine(reason)),
        };
        let parameters = compiled.types.iter().map(|name| signature_type(name)).collect();
        Ok(Binary {
            image: std::fs::read(folder.path().join("kernel.cubin"))?,
            portable_image: std::fs::read(folder.path().join("kernel.ptx"))?,
            symbol: compiled.symbol,
            options: build.defines.clone(),
            signature: Some(Signature { parameters, result: None }),
            synchronizes_grid: compiled.is_cooperative,
            launch_needs: Some(compiled.needs),
            ..Binary::default()
        })
    }
}

/// The types that have no counterpart here, such as a tensor descriptor, are not compared.
fn signature_type(name: &str) -> SignatureType {
    let element = |name: &str| name.replace("fp", "f").parse().unwrap_or(Element::Byte);
    match name.strip_prefix('*') {
        Some(pointee) => SignatureType::Pointer(element(pointee.trim_start_matches('k'))),
        None => SignatureType::Value(element(name)),
    }
}

#[cfg(test)]
mod tests {
    use tunefleet_shared::problem::Build;

    use super::*;

    /// Each stage of its loop holds two tiles of 32 KiB in shared memory.
    const PRODUCT: &str = "
import triton
import triton.language as tl

@triton.jit
def product(a, b, c, n):
    at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(n):
        total = tl.dot(tl.load(a + step * 16384 + at), tl.load(b + step * 16384 + at), total)
    tl.store(c + at, total.to(tl.float16))
";

    #[test]
    #[ignore = "needs Triton"]
    fn a_kernel_with_too_much_shared_memory_for_its_target_is_a_launch_error() {
        let scratch = tempfile::tempdir().unwrap();
        let sources = Sources::from([("product.py".into(), PRODUCT.into())]);
        let mut compiler = TritonCompiler::default();
        let mut compile = |stages: u32| {
            let build = Build {
                source: "product.py".into(),
                name_expression: "product".into(),
                signature: ["*fp16:16", "*fp16:16", "*fp16:16", "i32"].map(String::from).into(),
                defines: vec!["num_warps=8".into(), format!("num_stages={stages}")],
                ..Build::default()
            };
            let job = CompileJob { sources: &sources, build: &build, target: "90", scratch: scratch.path() };
            compiler.compile(&job)
        };
        assert_eq!(compile(3).unwrap().launch_needs.unwrap().shared_bytes, 3 * 65536);
        let failure = compile(4).unwrap_err().into_failure().unwrap();
        assert_eq!(failure.kind, FailureKind::LaunchError);
        assert_eq!(failure.reason, "it needs 262144 bytes of shared memory, and a block can have 232448");
    }
}
