//! Turns a build into a binary, with the options and headers that Kernel Launcher uses.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tunefleet_shared::problem::{Binary, Build, Language};
use tunefleet_shared::sources::without_header_folder;
use tunefleet_shared::trial::{Failure, FailureKind, Millis};

use crate::headers::Preamble;
use crate::interface;
use crate::nvrtc::{Nvrtc, Output, Request};
use crate::stand_ins::{self, HOST_HEADERS, prelude};
use crate::{Toolkit, Unavailable};

/// Kernel Launcher gives up after as many missing headers.
const MAX_MISSING_HEADERS: usize = 25;

/// Holds a problem file's macros. As options they would also change NVRTC's own header, in which
/// `width` and `depth` are members.
const MACROS: &str = "tunefleet_macros.h";

/// Making a precompiled header takes about as long as this many compilations without one.
const PRECOMPILE_AFTER: usize = 3;

/// Kernel Launcher defines these for every kernel.
pub const IMPLIED_FLAGS: [&str; 2] = ["-DKERNEL_LAUNCHER=1", "-Dkernel_tuner=1"];
/// These options act between PTX and machine code. Kernel Launcher hands PTX to the driver, which never sees them.
const ASSEMBLER_OPTIONS: [&str; 4] = ["--maxrregcount", "-maxrregcount", "--ptxas-options", "-Xptxas"];

const ARCHITECTURE_OPTIONS: [&str; 2] = ["-arch", "--gpu-architecture"];
const RELOCATABLE_OPTIONS: [&str; 4] = ["-rdc=true", "--relocatable-device-code=true", "-dc", "--device-c"];

/// What to compile to, for a compute capability such as 90.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// Ready to run, so the driver has nothing to compile.
    MachineCode(i64),
    /// What Kernel Launcher builds. The driver finishes it.
    Ptx(i64),
}

pub struct Compiler {
    nvrtc: Nvrtc,
    toolkit: Toolkit,
    /// System headers that this machine lacks. Like Kernel Launcher, we take them to be empty.
    empty_headers: BTreeSet<String>,
    /// The last source, how often in a row it has been compiled, and its preamble once that is worth precompiling.
    streak: (String, usize, Option<Preamble>),
    /// Holds precompiled headers.
    folder: Option<std::path::PathBuf>,
}

impl Compiler {
    pub fn new(toolkit: Toolkit) -> Result<Self, Unavailable> {
        Ok(Self {
            nvrtc: Nvrtc::load(&toolkit)?,
            toolkit,
            empty_headers: BTreeSet::new(),
            streak: Default::default(),
            folder: None,
        })
    }

    /// Lets it keep precompiled headers there, where NVRTC can.
    pub fn precompile_in(&mut self, folder: std::path::PathBuf) {
        self.folder = self.nvrtc.is_at_least(12, 8).then_some(folder);
    }

    /// The source and the build with the macros moved below the large headers, so that those can be precompiled. It
    /// changes nothing until that is worth its cost.
    fn with_preamble(&mut self, source: &str, build: &Build) -> Option<(String, Build)> {
        let (folder, (last, count, preamble)) =
            (self.folder.as_ref().filter(|_| build.pre_includes.is_empty())?, &mut self.streak);
        if last != source {
            (*last, *count, *preamble) = (source.to_owned(), 0, None);
        }
        *count += 1;
        if *count == PRECOMPILE_AFTER + 1 {
            *preamble = Preamble::of(source, &self.toolkit);
        }
        let (preamble, mut build) = (preamble.as_ref()?, build.clone());
        let later = Build {
            defines: build.defines.extract_if(.., |define| !preamble.names(define)).collect(),
            ..Build::default()
        };
        let (top, rest) = source.split_at(preamble.bytes);
        let (macros, line) = (later.macro_lines().collect::<String>(), top.lines().count() + 1);
        build.flags.extend([
            "--pch".to_owned(),
            format!("--pch-dir={}", folder.display()),
            "--pch-messages=false".into(),
        ]);
        Some((format!("{top}#pragma nv_hdrstop\n{macros}#line {line}\n{rest}"), build))
    }

    /// Covers the options that [`Compiler::compile`] would give NVRTC, and the macros.
    pub fn describe(build: &Build, target: Target) -> impl Serialize {
        (options(build, target), build)
    }

    pub fn version(&self) -> &str {
        &self.nvrtc.version
    }

    /// The compute capabilities that it compiles for, such as 90, in rising order. It is empty if NVRTC does not tell.
    pub fn architectures(&self) -> Vec<i64> {
        self.nvrtc.architectures.iter().map(|&number| number.into()).collect()
    }

    pub fn compile(
        &mut self,
        sources: &BTreeMap<String, String>,
        build: &Build,
        target: Target,
    ) -> Result<Binary, Failure> {
        let source = sources.get(&build.source).map_or("", String::as_str);
        let reordered = self.with_preamble(source, build);
        let (source, build) = reordered.as_ref().map_or((source, build), |(source, build)| (source, build));
        let mut options = options(build, target);
        // NVRTC's own cache starts the driver, and returns no log.
        options.extend(self.nvrtc.is_at_least(12, 9).then(|| "--no-cache".into()));
        options.extend(self.toolkit.include_dirs().map(|dir| format!("-I{}", dir.display())));
        // A header that was missing from another problem must not be taken as empty in this one.
        self.empty_headers.retain(|name| is_system_header(name, sources));
        let stand_ins = stand_ins::safe_from(&build.defines);
        let hides_host_headers = self.toolkit.shares_folder_with_libc();
        let is_captured = build.language == Language::Captured;
        let may_be_unmangled = !is_captured && sources.values().any(|text| text.contains("\"C\""));
        let probe = may_be_unmangled.then(|| interface::probe_expression(&build.name_expression));
        let declaration = probe.iter().map(|_| interface::PROBE_DECLARATION.to_owned());
        let macros: String =
            declaration.chain((!is_captured).then(|| prelude(sources))).chain(build.macro_lines()).collect();
        loop {
            let hidden = HOST_HEADERS.iter().copied().filter(|_| hides_host_headers);
            let empty = self.empty_headers.iter().map(String::as_str).chain(hidden).map(|name| (name, ""));
            let mut headers: BTreeMap<&str, &str> =
                stand_ins.iter().map(|(name, text)| (*name, &**text)).chain(empty).collect();
            headers.insert(MACROS, &macros);
            headers.extend(sources.iter().map(|(name, text)| (name.as_str(), text.as_str())));
            headers.remove(build.source.as_str());
            let request = Request {
                name: &build.source,
                source,
                headers: &Vec::from_iter(headers),
                name_expression: &build.name_expression,
                probe_expression: probe.as_deref(),
                options: &options,
                machine_code: matches!(target, Target::MachineCode(_)),
            };
            let log = match self.nvrtc.compile(&request) {
                Ok(output) => {
                    return Ok(binary(output, options, build, sources));
                }
                Err(log) => log,
            };
            let again = missing_header(&log).is_some_and(|name| {
                is_system_header(name, sources)
                    && self.empty_headers.len() < MAX_MISSING_HEADERS
                    && self.empty_headers.insert(name.to_owned())
            });
            if !again {
                return Err(self.explain(&without_header_folder(&log)));
            }
        }
    }

    fn explain(&self, log: &str) -> Failure {
        let first_error =
            log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or_default();
        let missing: Vec<_> =
            missing_header(log).into_iter().chain(self.empty_headers.iter().map(String::as_str)).collect();
        let hint = match missing.as_slice() {
            [] if first_error.contains("JIT mode") => {
                " [NVRTC compiles no host code; in a problem file, set compiler = \"nvcc\"]".into()
            }
            [] => String::new(),
            names => format!(
                " [{} not found: use -I for your headers, CUDA_HOME for the toolkit's]",
                names.join(", ")
            ),
        };
        Failure::new(FailureKind::CompileError, format!("{}{hint}\n{log}", first_error.trim()))
    }
}

fn binary(output: Output, options: Vec<String>, build: &Build, sources: &BTreeMap<String, String>) -> Binary {
    let Output { cubin, ptx, symbol, probe_symbol, log } = output;
    // A capture has no variables to set, and its types are compiled into its kernel's name.
    let is_captured = build.language == Language::Captured;
    let signature = interface::signature(probe_symbol.as_ref().unwrap_or(&symbol)).filter(|_| !is_captured);
    let variables = if is_captured { Vec::new() } else { interface::variables(&ptx, sources) };
    let synchronizes_grid = !has_limits(build) && interface::synchronizes_grid(&ptx, &symbol);
    let (image, portable_image) = if cubin.is_empty() { (ptx, Vec::new()) } else { (cubin, ptx) };
    Binary {
        image,
        portable_image,
        symbol,
        options,
        signature,
        variables,
        synchronizes_grid,
        launch_needs: None,
        is_relocatable: !has_limits(build) && is_relocatable(build),
        log: without_header_folder(&log),
        compile_ms: Millis(0.0),
    }
}

/// Whether Kernel Launcher will build it, and so will neither link it nor let it choose its architecture.
fn has_limits(build: &Build) -> bool {
    build.language == Language::Captured && !build.lifts_limits
}

/// Whether its flags ask for code that must be linked.
pub fn is_relocatable(build: &Build) -> bool {
    let joined = build.flags.windows(2).map(|pair| pair.join("="));
    build.flags.iter().cloned().chain(joined).any(|flag| RELOCATABLE_OPTIONS.contains(&flag.as_str()))
}

/// Whether the sources include it with angle brackets. A missing `"config.h"` is an error: it
/// existed where the capture was made, and without it the kernel may be another one.
fn is_system_header(name: &str, sources: &BTreeMap<String, String>) -> bool {
    let spelled = format!("<{name}>");
    sources.values().any(|text| text.contains(&spelled))
}

fn missing_header(log: &str) -> Option<&str> {
    log.split_once("open source file \"")?.1.split('"').next()
}

fn options(build: &Build, target: Target) -> Vec<String> {
    let mut options = Vec::from(IMPLIED_FLAGS.map(String::from));
    // Include paths are those of the capturing machine. Their headers came with the problem.
    let mut flags = build.flags.iter();
    let mut left_out = vec!["-I", "--include-path", "-iquote"];
    // A capture is screened as the machine code that its application will get.
    if build.language == Language::Captured && matches!(target, Target::MachineCode(_)) {
        left_out.extend(ASSEMBLER_OPTIONS);
    }
    // NVRTC does not know `native`. Kernel Launcher adds the device's architecture last, where it overrides any other.
    let names_architecture =
        |flag: &String| ARCHITECTURE_OPTIONS.iter().any(|option| flag.starts_with(option));
    let has_architecture = !has_limits(build)
        && build.flags.iter().any(names_architecture)
        && !build.flags.iter().any(|flag| flag == "native" || flag.ends_with("=native"));
    if !has_architecture {
        left_out.extend(ARCHITECTURE_OPTIONS);
    }
    while let Some(flag) = flags.next() {
        match left_out.iter().find_map(|option| flag.strip_prefix(option)) {
            Some("") => drop(flags.next()),
            Some(_) => {}
            None => options.push(flag.clone()),
        }
    }
    if build.language == Language::Captured {
        options.extend(build.defines.iter().flat_map(|define| ["--define-macro".to_owned(), define.clone()]));
    } else {
        options.push(format!("--pre-include={MACROS}"));
    }
    let has =
        |prefixes: [&str; 2]| build.flags.iter().any(|flag| prefixes.iter().any(|p| flag.starts_with(p)));
    if !has(["--std", "-std"]) {
        options.push(if build.language == Language::Captured { "--std=c++11" } else { "--std=c++17" }.into());
    }
    if !has_architecture {
        options.push(match target {
            Target::MachineCode(architecture) => format!("--gpu-architecture=sm_{architecture}"),
            Target::Ptx(architecture) => format!("--gpu-architecture=compute_{architecture}"),
        });
    }
    if !has(["--device-as-default-execution-space", "-default-device"]) {
        options.push("--device-as-default-execution-space".into());
    }
    options.extend(matches!(target, Target::MachineCode(_)).then(|| "--ptxas-options=-v".into()));
    options.extend(build.pre_includes.iter().map(|name| format!("--pre-include={name}")));
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_kernel_launchers_without_foreign_include_paths() {
        let mut build = Build {
            source: "k.cu".into(),
            pre_includes: vec!["first.h".into()],
            name_expression: "k".into(),
            flags: ["-I", "/a", "-I/b", "--include-path=/c", "--use_fast_math"].map(Into::into).into(),
            defines: vec!["N=1 + 2".into()],
            ..Build::default()
        };
        assert_eq!(
            options(&build, Target::Ptx(80)).join("|"),
            "-DKERNEL_LAUNCHER=1|-Dkernel_tuner=1|--use_fast_math|--define-macro|N=1 + 2|--std=c++11|\
             --gpu-architecture=compute_80|--device-as-default-execution-space|--pre-include=first.h"
        );
        build.flags = vec!["-std=c++17".into()];
        assert!(!options(&build, Target::MachineCode(90)).contains(&"--std=c++11".into()));
    }

    #[test]
    fn a_problem_files_architecture_stands_and_its_standard_is_17() {
        let chosen = |language, flag: &str| {
            let build =
                Build { flags: flag.split(' ').map(Into::into).collect(), language, ..Build::default() };
            let mut all = options(&build, Target::MachineCode(90));
            all.retain(|option| ["arch", "sm_", "std"].iter().any(|part| option.contains(part)));
            all.join(" ")
        };
        assert_eq!(chosen(Language::Cuda, "-arch sm_90a"), "-arch sm_90a --std=c++17");
        assert_eq!(chosen(Language::Cuda, "-arch=native"), "--std=c++17 --gpu-architecture=sm_90");
        assert_eq!(chosen(Language::Captured, "-arch=sm_90a"), "--std=c++11 --gpu-architecture=sm_90");
    }

    #[test]
    fn only_a_problem_file_is_assembled_under_its_own_flags() {
        let flags: Vec<String> = ["--maxrregcount=32", "-Xptxas", "-O0"].map(Into::into).into();
        let kept = |language| {
            let build = Build { flags: flags.clone(), language, ..Build::default() };
            options(&build, Target::MachineCode(90)).iter().filter(|option| flags.contains(option)).count()
        };
        assert_eq!([Language::Cuda, Language::Captured].map(kept), [3, 0]);
    }
}
