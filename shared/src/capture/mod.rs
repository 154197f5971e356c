//! Reads a Kernel Launcher capture into a problem.

mod declared;
mod format;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::declared::{Declaration, Recorded, Source, file_name};
use self::format::{Capture, CapturedArgument, CapturedKernel, expression};
use crate::data_file::DataFile;
use crate::expr::Expr;
use crate::problem::{Argument, Buffer, Check, Element, Input, Launch, MAX_ARGUMENTS, Problem, ProblemSize};
use crate::sources::{Collector, IncludeLists, Locator, Origin, possible_texts};
use crate::space::{Parameter, Space};
use crate::text::{self, MIB};
use crate::{FileError, Invalid, Value, invalid};

const MAX_CAPTURE_BYTES: u64 = 64 * MIB;

/// Where to look for the files that a capture names, besides its own folder.
#[derive(Debug, Clone, Default)]
pub struct SearchPaths {
    pub data_dir: Option<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
}

/// Reads a capture with its sources and local headers, and checks its data files' hashes.
pub fn read(path: &Path, paths: &SearchPaths) -> Result<Input, FileError> {
    read_capture(path, paths).map_err(|cause| FileError::new(path, cause))
}

fn read_capture(path: &Path, paths: &SearchPaths) -> Result<Input, Invalid> {
    let capture = Capture::parse(&text::read_file(path, MAX_CAPTURE_BYTES)?)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let space = read_space(&capture)?;
    let data_dirs: Vec<&Path> = paths.data_dir.as_deref().into_iter().chain([folder]).collect();
    let Arguments { arguments, buffers, files } = read_arguments(&capture.arguments, &data_dirs)?;
    let (launch, sources) =
        read_kernel(&capture.kernel, arguments, &space, capture.problem_size, folder, paths)?;
    let problem = Problem {
        key: capture.key,
        size: capture.problem_size,
        space,
        sources,
        buffers,
        launches: vec![launch],
        ..Problem::default()
    };
    problem.validate()?;
    problem.check_size()?;
    let data = files.into_iter().map(|file| (file.blob.digest, file.path)).collect();
    Ok(Input { path: path.to_owned(), problem, data })
}

fn read_space(capture: &Capture) -> Result<Space, Invalid> {
    let parameters = capture.config_space.parameters.iter().map(|captured| {
        let mut parameter = Parameter::new(&captured.name, captured.values.clone(), captured.default.clone());
        parameter.priors = captured.priors.clone().unwrap_or(parameter.priors);
        parameter.drop_repeats();
        if let Some(position) = parameter.position(&parameter.default) {
            parameter.default = parameter.values[position].clone();
        }
        parameter
    });
    let restrictions = expressions("restriction", &capture.config_space.restrictions)?;
    let space = Space { parameters: parameters.collect(), restrictions, ..Space::default() };
    space.validate()?;
    Ok(space)
}

fn expressions(what: &str, list: &[serde_json::Value]) -> Result<Vec<Expr>, Invalid> {
    let read =
        |(json, number)| expression(json).map_err(|error| error.within(format_args!("{what} {number}")));
    list.iter().zip(1usize..).map(read).collect()
}

fn axes(what: &str, list: &[serde_json::Value]) -> Result<[Expr; 3], Invalid> {
    let mut axes = expressions(what, list)?;
    axes.resize(axes.len().max(3), Expr::Literal(Value::Int(1)));
    axes.try_into().map_err(|_| Invalid(format!("{what} has more than three entries")))
}

fn read_kernel(
    kernel: &CapturedKernel,
    arguments: Vec<Argument>,
    space: &Space,
    size: ProblemSize,
    folder: &Path,
    paths: &SearchPaths,
) -> Result<(Launch, BTreeMap<String, String>), Invalid> {
    let flags = expressions("compile flag", &kernel.compile_flags)?;
    let mut defines = BTreeMap::new();
    for (name, json) in &kernel.defines {
        defines
            .insert(name.clone(), expression(json).map_err(|e| e.within(format_args!("define `{name}`")))?);
    }
    let source = match (&kernel.source, &kernel.file) {
        (None, None) => invalid!("the kernel has neither `file` nor `source`"),
        (content, file) => Source { file: file.clone().unwrap_or_default(), content: content.clone() },
    };
    let mut launch = Launch {
        kernel: kernel.name.clone(),
        template_arguments: expressions("template argument", &kernel.template_args)?,
        defines,
        flags,
        block: axes("block size", &kernel.block_size)?,
        grid: axes("grid size", &kernel.grid_size)?,
        shared_memory: kernel.shared_memory.as_ref().map_or(Ok(Expr::Literal(Value::Int(0))), expression)?,
        arguments,
        extensions: kernel.extensions.clone(),
        ..Launch::default()
    };
    let sources = gather(&mut launch, &source, &kernel.headers, space, size, folder, paths)?;
    Ok((launch, sources))
}

/// Reads the sources with their local headers, and puts their names in the launch.
fn gather(
    launch: &mut Launch,
    source: &Source,
    headers: &[Source],
    space: &Space,
    size: ProblemSize,
    folder: &Path,
    paths: &SearchPaths,
) -> Result<BTreeMap<String, String>, Invalid> {
    let lists = IncludeLists::of(std::slice::from_ref(&launch.flags), space, size, false)?;
    let mut collector = Collector::new(Locator::new(Origin::Capture, folder, paths), &lists);
    let mut add = |Source { file, content }: &Source, name: &str| match content {
        Some(text) => Ok(collector.add_text(name, text)),
        None => collector.add_file(file),
    };
    launch.source = add(source, "kernel.cu")?;
    launch.pre_includes = headers.iter().map(|header| add(header, &header.file)).collect::<Result<_, _>>()?;
    collector.add_headers_named_in(&possible_texts(launch.defines.values(), space));
    let collected = collector.finish()?;
    if collected.has_choices {
        lists.define_in(launch);
    }
    Ok(collected.sources)
}

struct Arguments {
    arguments: Vec<Argument>,
    buffers: Vec<Buffer>,
    files: Vec<DataFile>,
}

fn read_arguments(captured: &[CapturedArgument], dirs: &[&Path]) -> Result<Arguments, Invalid> {
    if captured.len() > MAX_ARGUMENTS {
        invalid!("a kernel may have at most {MAX_ARGUMENTS} arguments");
    }
    let mut wanted: Vec<_> = captured.iter().flat_map(CapturedArgument::files).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let files: Vec<_> = wanted.par_iter().map(|(name, hash)| DataFile::read(name, *hash, dirs)).collect();
    let files = files.into_iter().collect::<Result<Vec<_>, _>>()?;
    let blob = |file| files[wanted.partition_point(|other| *other < file)].blob.clone().into();

    let any_reference = captured.iter().any(|argument| argument.files().count() > 1);
    let (mut arguments, mut buffers) = (Vec::new(), Vec::new());
    for (position, argument) in captured.iter().enumerate() {
        let type_name = argument.type_name.clone();
        let name = format!("argument {position} ({type_name})");
        let mut blobs = argument.files().map(blob);
        match (argument.kind.as_str(), &argument.data, blobs.next()) {
            ("scalar", Some(bytes), _) => {
                if type_name.ends_with('*') && bytes.iter().any(|&byte| byte != 0) {
                    invalid!(
                        "{name} was captured as an address, without its array; give its length in the application"
                    );
                }
                arguments.push(Argument::Scalar { type_name, bytes: bytes.clone() });
            }
            ("array", _, Some(initial)) => {
                let check = match blobs.next() {
                    Some(reference) => Check::Close { reference, atol: None, rtol: None },
                    None if any_reference => Check::Unchanged,
                    None => Check::Skip,
                };
                let read_only = type_name.ends_with("const*") || type_name.starts_with("const ");
                buffers.push(Buffer {
                    name,
                    element: Element::of_type(&type_name),
                    read_only,
                    initial,
                    check,
                    ..Buffer::default()
                });
                arguments.push(Argument::Array { type_name, buffer: buffers.len() - 1 });
            }
            _ => invalid!("{name} must be of kind `scalar` with `data`, or of kind `array` with `file`"),
        }
    }
    Ok(Arguments { arguments, buffers, files })
}
