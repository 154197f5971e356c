//! Compiles with an OpenCL driver's own compiler.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use tunefleet_measure::Fault;
use tunefleet_shared::problem::{Binary, Signature, SignatureType};
use tunefleet_shared::{Digest, has_raw_bytes};

use super::open_context;
use crate::backends::faults::compile_error;
use crate::backends::{CompileJob, Compiler, command};

#[derive(Default)]
pub(super) struct DriverCompiler {
    /// By the address of their device.
    contexts: BTreeMap<String, Context>,
}

impl Compiler for DriverCompiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        let build = job.build;
        let context = match self.contexts.entry(job.target.into()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(open_context(job.target)?),
        };
        // Options cannot hold a path with spaces, so the headers are in the working folder.
        let folder = command::write_sources(job.sources, job.scratch)?;
        std::env::set_current_dir(folder.path())?;
        let options: Vec<String> = ["-I", ".", "-cl-kernel-arg-info"]
            .map(String::from)
            .into_iter()
            .chain(build.flags.clone())
            .collect();
        let text = program_text(job);
        if text.contains('\0') || options.concat().contains('\0') || build.name_expression.contains('\0') {
            return Err(compile_error("a source, name or option holds a NUL character", job.sources));
        }

        let mut program = Program::create_from_source(context, &text).map_err(Fault::machine)?;
        let built = program.build(context.devices(), &options.join(" "));
        let log = program.get_build_log(context.default_device()).map_err(Fault::machine)?;
        built.map_err(|error| compile_error(&format!("{}\n{error}", log.trim()), job.sources))?;
        let symbol = build.name_expression.clone();
        let kernel = Kernel::create(&program, &symbol)
            .map_err(|_| compile_error(&format!("there is no kernel `{symbol}`"), job.sources))?;
        let image = program.get_binaries().map_err(Fault::machine)?.concat();
        Ok(Binary {
            image,
            symbol,
            options,
            log: log.trim().into(),
            signature: signature(&kernel),
            ..Binary::default()
        })
    }
}

/// None if the driver does not tell the types.
fn signature(kernel: &Kernel) -> Option<Signature> {
    let parameter =
        |position| kernel.get_arg_type_name(position).ok().map(|name| SignatureType::of_name(&name));
    let parameters = (0..kernel.num_args().ok()?).map(parameter).collect::<Option<_>>()?;
    Some(Signature { parameters, result: None })
}

/// The macros and the source files, as one text.
fn program_text(CompileJob { sources, build, .. }: &CompileJob<'_>) -> String {
    // Drivers cache binaries by this text alone, so it must change when a header does.
    let stamp = format!("__constant int tunefleet_{:.32} = 0;\n", Digest::of(sources));
    let names = build.pre_includes.iter().chain([&build.source]);
    let files = names.map(|name| match sources.get(name).map_or("", String::as_str) {
        // A program's text is UTF-8, but the file in the working folder has its own bytes.
        text if has_raw_bytes(text) => format!("#include \"{name}\"\n"),
        text => format!("#line 1 \"{name}\"\n{text}\n"),
    });
    [stamp].into_iter().chain(build.macro_lines()).chain(files).collect()
}
