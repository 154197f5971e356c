//! Compiles kernels with hiprtc.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use anyhow::ensure;
use object::{Object, ObjectSymbol, SymbolKind};
use regex::Regex;
use tunefleet_cuda::interface;
use tunefleet_measure::Fault;
use tunefleet_shared::problem::{Binary, Variable};

use super::api::{CodeObjectManager, Handle, Hiprtc};
use super::installation::Installation;
use crate::backends::faults::compile_error;
use crate::backends::{CompileJob, Compiler, Sources, command};

/// The user's own flags come after these, and so override them.
pub(super) const IMPLIED_FLAGS: [&str; 1] = ["-std=c++17"];

/// The headers that kernels commonly include, and their texts here. hiprtc has HIP's own built in, and cannot compile
/// the C library's.
pub(super) const STAND_INS: [(&str, &str); 9] = [
    ("hip/hip_runtime.h", ""),
    ("hip/hip_fp16.h", ""),
    ("cuda.h", ""),
    ("cuda_runtime.h", ""),
    ("cuda_fp16.h", ""),
    ("stdint.h", include_str!("stand_ins/stdint.h")),
    ("cstdint", "#include <stdint.h>\n"),
    ("math.h", include_str!("stand_ins/math.h")),
    ("cmath", "#include <math.h>\n"),
];

pub(super) struct HipCompiler {
    hiprtc: Hiprtc,
    installation: Installation,
    /// Such as `gfx90a`. None if the installation does not tell.
    architectures: Option<Vec<String>>,
}

impl HipCompiler {
    pub(super) fn load() -> anyhow::Result<Self> {
        let installation = Installation::find()?;
        let manager = installation.code_object_manager.as_deref().map(CodeObjectManager::load).transpose()?;
        let architectures = manager.as_ref().map(architectures);
        // hiprtc opens the same library later, and it does not survive being unloaded in between.
        std::mem::forget(manager);
        Ok(Self { hiprtc: Hiprtc::load(&installation.compiler)?, installation, architectures })
    }

    /// hiprtc crashes on an architecture that it does not know.
    fn require_architecture(&self, target: &str) -> anyhow::Result<()> {
        let Some(known) = &self.architectures else { return Ok(()) };
        ensure!(
            known.iter().any(|name| name == target),
            "hiprtc {} cannot compile for {target}; it knows {}",
            self.installation.version(),
            known.join(", ")
        );
        Ok(())
    }
}

fn architectures(manager: &CodeObjectManager) -> Vec<String> {
    let mut count = 0;
    // SAFETY: each call writes its one result, and the names are constants of the library.
    unsafe {
        (manager.amd_comgr_get_isa_count)(&mut count);
        let name_at = |position| {
            let mut name = c"".as_ptr();
            (manager.amd_comgr_get_isa_name)(position, &mut name);
            Some(CStr::from_ptr(name).to_str().ok()?.split_once("--")?.1.to_owned())
        };
        (0..count).filter_map(name_at).collect()
    }
}

impl Compiler for HipCompiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        self.require_architecture(job.target)?;
        let build = job.build;
        // hiprtc crashes on a header in memory whose name has a folder in it, so all are written to disk.
        let folder = command::write_sources(job.sources, job.scratch)?;
        let stand_ins = command::write_sources(
            &STAND_INS.map(|(name, text)| (name.into(), text.into())).into(),
            job.scratch,
        )?;
        let include_folders =
            [folder.path(), stand_ins.path()].into_iter().chain(self.installation.include.as_deref());
        let mut options = vec![format!("--offload-arch={}", job.target)];
        options.extend(IMPLIED_FLAGS.map(String::from).into_iter().chain(build.flags.iter().cloned()));
        let searches = include_folders.map(|folder| format!("-I{}", folder.display()));

        let probe = interface::probe_expression(&build.name_expression);
        let program = Program::new(&self.hiprtc, &unit_source(job), &[&build.name_expression, &probe])?;
        let succeeded = program.compile(&Vec::from_iter(searches.chain(options.iter().cloned())))?;
        let log = program.log().replace(&format!("{}/", folder.path().display()), "");
        if !succeeded {
            return Err(compile_error(&log, job.sources));
        }
        let image = program.code();
        let missing =
            || compile_error(&format!("there is no kernel `{}`", build.name_expression), job.sources);
        Ok(Binary {
            symbol: program.lowered_name(&build.name_expression).ok_or_else(missing)?,
            signature: program.lowered_name(&probe).and_then(|name| interface::signature(&name)),
            variables: variables(&image, job.sources),
            image,
            options,
            log,
            ..Binary::default()
        })
    }
}

fn unit_source(CompileJob { build, .. }: &CompileJob<'_>) -> String {
    let includes =
        build.pre_includes.iter().chain([&build.source]).map(|name| format!("#include \"{name}\"\n"));
    [interface::PROBE_DECLARATION.to_owned()].into_iter().chain(build.macro_lines()).chain(includes).collect()
}

/// The variables that the runtime can find by name. Compiled code does not tell which are constant, so the sources do.
fn variables(image: &[u8], sources: &Sources) -> Vec<Variable> {
    let Ok(file) = object::File::parse(image) else { return Vec::new() };
    let data = file
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.is_global() && symbol.size() > 0);
    let describe = |symbol: &str| {
        let variable = interface::own_variable(symbol, false, sources)?;
        let own_name = regex::escape(variable.name.rsplit("::").next()?);
        let declaration = Regex::new(&format!(r"__constant__[^;=]*\b{own_name}\b")).ok()?;
        Some(Variable { is_constant: sources.values().any(|text| declaration.is_match(text)), ..variable })
    };
    data.filter_map(|symbol| describe(symbol.name().ok()?)).collect()
}

fn c_text(text: &str) -> Result<CString, Fault> {
    CString::new(text)
        .map_err(|_| compile_error("a name or an option holds a NUL character", &Sources::new()))
}

struct Program<'a> {
    hiprtc: &'a Hiprtc,
    handle: Handle,
}

impl<'a> Program<'a> {
    /// `names` are the expressions whose mangled names will be asked for.
    fn new(hiprtc: &'a Hiprtc, source: &str, names: &[&str]) -> Result<Self, Fault> {
        let mut handle = ptr::null_mut();
        let source = c_text(source)?;
        // SAFETY: hiprtc copies the texts.
        let status = unsafe {
            (hiprtc.hiprtcCreateProgram)(
                &mut handle,
                source.as_ptr(),
                c"tunefleet_kernel.hip".as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            )
        };
        if status != 0 {
            return Err(Fault::machine(format!("hiprtc cannot make a program (error {status})")));
        }
        let program = Self { hiprtc, handle };
        for name in names {
            // SAFETY: as above. A name that is refused here is missed after compiling.
            unsafe { (hiprtc.hiprtcAddNameExpression)(handle, c_text(name)?.as_ptr()) };
        }
        Ok(program)
    }

    /// Returns whether it compiles.
    fn compile(&self, options: &[String]) -> Result<bool, Fault> {
        let options = options.iter().map(|option| c_text(option)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the options outlive the call.
        Ok(unsafe {
            (self.hiprtc.hiprtcCompileProgram)(self.handle, pointers.len() as c_int, pointers.as_ptr())
        } == 0)
    }

    fn log(&self) -> String {
        let bytes = self.fetch(self.hiprtc.hiprtcGetProgramLogSize, self.hiprtc.hiprtcGetProgramLog);
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().into()
    }

    fn code(&self) -> Vec<u8> {
        self.fetch(self.hiprtc.hiprtcGetCodeSize, self.hiprtc.hiprtcGetCode)
    }

    fn fetch(
        &self,
        get_size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        get: unsafe extern "C" fn(Handle, *mut c_char) -> c_int,
    ) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the buffer has the size that hiprtc asks for, and room for a NUL after it.
        unsafe {
            get_size(self.handle, &mut size);
            let mut bytes = vec![0_u8; size + 1];
            get(self.handle, bytes.as_mut_ptr().cast());
            bytes.truncate(size);
            bytes
        }
    }

    fn lowered_name(&self, expression: &str) -> Option<String> {
        let mut name = ptr::null();
        // SAFETY: the name lives as long as the program.
        unsafe {
            let status =
                (self.hiprtc.hiprtcGetLoweredName)(self.handle, c_text(expression).ok()?.as_ptr(), &mut name);
            (status == 0 && !name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing of the program is still in use.
        unsafe { (self.hiprtc.hiprtcDestroyProgram)(&mut self.handle) };
    }
}
