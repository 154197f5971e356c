//! Compiles with nvcc: host code that launches its own kernels, and kernels that NVRTC refuses.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use tunefleet_cuda::{interface, is_relocatable, prelude};
use tunefleet_measure::Fault;
use tunefleet_shared::problem::{Binary, Build};

use super::compiler::{device_runtime, nvcc};
use crate::backends::faults::compile_error;
use crate::backends::host::library::{self, Dialect, Entry, has_flag};
use crate::backends::survey::ToolUse;
use crate::backends::{CompileJob, command};

/// The options that name a GPU architecture.
const ARCHITECTURE_OPTIONS: [&str; 4] = ["-arch", "-gencode", "--gpu-architecture", "--generate-code"];
/// The stem of the file that includes a kernel's sources, and of all that nvcc makes of it.
const UNIT: &str = "tunefleet_kernel";

/// A plain `nvcc` means the toolkit's.
fn program(name: &str) -> String {
    if name == "nvcc" { nvcc() } else { name.into() }
}

pub(super) fn with_real_programs(tool_use: &ToolUse) -> ToolUse {
    ToolUse { compilers: tool_use.compilers.iter().map(|name| program(name)).collect(), ..tool_use.clone() }
}

/// The options that the build's own flags leave open.
fn default_options(job: &CompileJob<'_>) -> Vec<String> {
    let architecture =
        (!has_flag(job.build, &ARCHITECTURE_OPTIONS)).then(|| format!("-arch=sm_{}", job.target));
    let standard = (!has_flag(job.build, &["-std", "--std"])).then(|| "-std=c++17".into());
    architecture.into_iter().chain(standard).collect()
}

pub(super) fn compile_host_code(job: &CompileJob<'_>) -> Result<Binary, Fault> {
    let mut options = [vec!["-Xcompiler".into(), "-fPIC".into()], default_options(job)].concat();
    // The nvcc of NVIDIA's Python packages does not look where they keep their libraries.
    let libraries = device_runtime().ok().filter(|_| job.build.compiler.is_none());
    options
        .extend(libraries.as_deref().and_then(Path::parent).map(|folder| format!("-L{}", folder.display())));
    let build = &Build { compiler: job.build.compiler.as_deref().map(program), ..job.build.clone() };
    library::compile(
        &CompileJob { build, ..*job },
        &Dialect { compiler: nvcc(), options, entry: Entry::Cpp { extension: "cu" } },
    )
}

pub(super) fn compile_kernel(job: &CompileJob<'_>) -> Result<Binary, Fault> {
    let build = job.build;
    let folder = command::write_sources(job.sources, job.scratch)?;
    std::fs::write(folder.path().join(format!("{UNIT}.cu")), unit_source(job))?;
    let mut words = vec![program(build.compiler.as_deref().unwrap_or("nvcc"))];
    words.extend(["-cubin", "--keep", "-I.", "-Xptxas=-v", "-DKERNEL_LAUNCHER=1"].map(String::from));
    words.extend(default_options(job));
    words.extend(build.flags.iter().cloned().chain([format!("{UNIT}.cu")]));
    let printed = command::run(&mut command::command(&words, folder.path()), job.sources)?;

    let lacks =
        |what| compile_error(&format!("with these flags nvcc writes no {what} for the kernel"), job.sources);
    let read = |extension| {
        std::fs::read(folder.path().join(format!("{UNIT}.{extension}"))).map_err(|_| lacks(extension))
    };
    let image = read("cubin")?;
    let ptx = read("ptx")?;
    let [symbol, probe] = symbols(&String::from_utf8_lossy(&ptx)).ok_or_else(|| lacks("name"))?;
    Ok(Binary {
        signature: interface::signature(&probe),
        variables: interface::variables(&ptx, job.sources),
        synchronizes_grid: interface::synchronizes_grid(&ptx, &symbol),
        is_relocatable: is_relocatable(build),
        image,
        symbol,
        options: words,
        log: printed.output + &printed.log,
        portable_image: ptx,
        ..Binary::default()
    })
}

/// Includes the user's files, and has a variable point to the kernel and to its probe. That instantiates both, and
/// writes their mangled names into the PTX.
fn unit_source(CompileJob { build, sources, .. }: &CompileJob<'_>) -> String {
    let macros: String = build.macro_lines().collect();
    let includes: String = build
        .pre_includes
        .iter()
        .chain([&build.source])
        .map(|name| format!("#include \"{name}\"\n"))
        .collect();
    let kernel = &build.name_expression;
    format!(
        "{}{}{macros}{includes}__device__ void* tunefleet_symbols[] = {{(void*)({kernel}), (void*)({})}};\n",
        interface::PROBE_DECLARATION,
        prelude(sources),
        interface::probe_expression(kernel)
    )
}

fn symbols(ptx: &str) -> Option<[String; 2]> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"tunefleet_symbols\[2\] = \{([\w$]+), ([\w$]+)\}").expect("a valid pattern")
    });
    Some(LIST.captures(ptx)?.extract().1.map(String::from))
}
