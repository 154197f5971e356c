//! The processor, for C, C++ and Fortran. Each configuration becomes a shared library.

#[allow(unsafe_code)]
mod arrays;
mod checker;
#[allow(unsafe_code)]
pub(super) mod function;
pub(super) mod installation;
pub(super) mod library;
#[allow(unsafe_code)]
mod runner;
#[allow(unsafe_code)]
mod sanitizers;
mod signature;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;

use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::{Binary, Language};
use tunefleet_shared::wire::Finding;
use tunefleet_shared::{Digest, files};

pub(crate) use self::checker::load_checker;
use self::library::{Dialect, Entry};
use super::survey::ToolUse;
use super::{
    Backend, Capabilities, CompileJob, Compiler, FoundDevice, Sanitizer, Sources, TargetDevice, command,
    host_name,
};

/// The compilers whose versions tell one machine's results from another's.
const COMPILERS: [&str; 12] =
    ["cc", "c++", "gfortran", "gcc", "g++", "clang", "clang++", "flang", "icx", "ifx", "nvc", "nvfortran"];

/// The compilers of C, C++ and Fortran for a problem that names none.
const USUAL_COMPILERS: [&str; 3] = ["cc", "c++", "gfortran"];

/// The starts of the names of the variables that compilers and OpenMP read.
pub(super) const ENVIRONMENT: &[&str] = &[
    "OMP_",
    "GOMP_",
    "KMP_",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "ACC_",
    "NVCOMPILER_",
    "PE_ENV",
    "CRAY_CPU_TARGET",
    "CRAY_ACCEL_TARGET",
    "LM_LICENSE_FILE",
];

pub(super) struct Host;

impl Backend for Host {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            discovers_in_child: true,
            compiles_without_device: false,
            max_compilers_on_device: None,
            isolates_kernels: true,
            environment: ENVIRONMENT,
        }
    }

    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>> {
        let toolchain =
            Toolchain(COMPILERS.iter().filter_map(|&name| Some((name.into(), version_of(name)?))).collect());
        anyhow::ensure!(!toolchain.0.is_empty(), "there is no C, C++ or Fortran compiler on PATH");
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as i64;
        let attributes = Attributes(BTreeMap::from([(Attribute::MultiprocessorCount, cores)]));
        let class = DeviceClass::new(processor_name(), BackendKind::Host, attributes);
        let device =
            Device { uuid: format!("host-{}", host_name()), class, toolchain, reach: Reach::HostCode };
        Ok(vec![FoundDevice { device, address: String::new(), card: None }])
    }

    fn installation_advice(&self) -> &'static str {
        "to tune C, C++ or Fortran, install a compiler or load its module"
    }

    /// A compiler's wrapper may tell its version and still be unable to build, as Cray's is without its variables.
    fn examine(&self, found: &FoundDevice) -> Vec<Finding> {
        let subject = &found.device.class;
        let lacking = |name: &&str| !found.device.toolchain.0.contains_key(*name);
        let missing = USUAL_COMPILERS.iter().copied().filter(lacking).map(|name| {
            Finding::warning(
                subject,
                format!("`{name}` is not on PATH"),
                "install it if a problem needs it, or name another with `compiler`",
            )
        });
        let broken = (!lacking(&"cc")).then(try_c_compiler).and_then(Result::err).map(|fault| {
            let remedy = "install the C library's headers; if `cc` is a wrapper, give a worker its variables with --pass-env";
            Finding::error(subject, format!("`cc` cannot build: {:.300}", fault.to_string()), remedy)
        });
        missing.chain(broken).collect()
    }

    /// Host code is always built for this machine, even as the checker of a GPU's kernel.
    fn target(&self, _: TargetDevice<'_>) -> anyhow::Result<String> {
        Ok(String::new())
    }

    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>> {
        Ok(Box::new(SystemCompilers))
    }

    fn survey(&self, tool_use: &ToolUse, sources: &Sources) -> anyhow::Result<Option<Digest>> {
        Ok(Some(installation::survey(tool_use, sources, &dialect(tool_use.language)?.compiler)))
    }

    fn sanitizer_flags(&self) -> &'static [&'static str] {
        &sanitizers::FLAGS
    }

    fn sanitizers(&self, candidate: &Candidate) -> anyhow::Result<Vec<Sanitizer>> {
        Ok(vec![sanitizers::for_candidate(candidate)?])
    }

    fn open(&self, _: &str, _: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>> {
        Ok(Box::new(arrays::Processor))
    }
}

struct SystemCompilers;

impl Compiler for SystemCompilers {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        library::compile(job, &dialect(job.build.language)?)
    }
}

fn dialect(language: Language) -> anyhow::Result<Dialect> {
    let (compiler, options, entry): (_, &[&str], _) = match language {
        // Older C compilers only warn of a call that does not fit the function.
        Language::C => {
            ("cc", &["-fPIC", "-Werror=implicit-function-declaration", "-Werror=int-conversion"], Entry::C)
        }
        Language::Cpp => ("c++", &["-fPIC"], Entry::Cpp { extension: "cpp" }),
        Language::Fortran => ("gfortran", &["-fPIC", "-cpp"], Entry::None),
        Language::Captured
        | Language::Cuda
        | Language::CudaHost
        | Language::Opencl
        | Language::Hip
        | Language::Vulkan
        | Language::Spirv
        | Language::Triton => {
            anyhow::bail!("{language} is not compiled for the processor")
        }
    };
    Ok(Dialect {
        compiler: compiler.into(),
        options: options.iter().map(|&option| option.into()).collect(),
        entry,
    })
}

fn try_c_compiler() -> Result<(), Fault> {
    let sources = Sources::from([(
        "trial.c".into(),
        "#include <stdlib.h>\nint trial(void) { return abs(0); }\n".into(),
    )]);
    let scratch = files::scratch_folder()?;
    let folder = command::write_sources(&sources, scratch.path())?;
    let words = ["cc", "-shared", "-fPIC", "trial.c", "-o", "trial.so"].map(String::from);
    command::run(&mut command::command(&words, folder.path()), &sources).map(drop)
}

/// The first version number that a compiler prints, if it is installed.
fn version_of(compiler: &str) -> Option<String> {
    let mut ask = command::command(&[compiler.into(), "--version".into()], Path::new("/tmp"));
    let printed = command::run(&mut ask, &Sources::new()).ok()?;
    let line = printed.output.lines().find(|line| !line.trim().is_empty())?;
    let number =
        line.split_whitespace().find(|word| word.contains('.') && word.starts_with(char::is_numeric))?;
    Some(number.trim_end_matches([')', ',']).to_owned())
}

/// Its model name or, where the kernel gives none, as on Arm, the numbers that identify the model.
fn processor_name() -> String {
    let information = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let value =
            information.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'))?;
        let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
        (!value.is_empty() && value != "unknown").then_some(value)
    };
    field("model name").unwrap_or_else(|| {
        let numbers =
            ["vendor_id", "cpu family", "model", "CPU implementer", "CPU part"].into_iter().filter_map(field);
        format!("{} {}", std::env::consts::ARCH, Vec::from_iter(numbers).join(" "))
    })
}
