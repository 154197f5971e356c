//! Builds host code into a shared library, with the system's compilers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tunefleet_cuda::Binary;
use tunefleet_shared::device::Toolchain;
use tunefleet_shared::problem::{Build, Element, Language};

use super::{Compiled, Sources, command, write_sources};

/// `double ENTRY(void** arguments)` calls the user's function. Fortran has none, since it takes only pointers.
pub(crate) const ENTRY: &str = "tunefleet_entry";
const LIBRARY: &str = "tunefleet_kernel.so";
/// The compilers whose versions tell one machine's results from another's.
const COMPILERS: [&str; 12] =
    ["cc", "c++", "gfortran", "gcc", "g++", "clang", "clang++", "flang", "icx", "ifx", "nvc", "nvfortran"];

pub(crate) async fn toolchain() -> Toolchain {
    let version = async |name: &str| {
        let printed =
            command::run(&[name.into(), "--version".into()], Path::new("/tmp"), command::TIME_LIMIT)
                .await
                .ok()?
                .ok()?;
        let line = printed.output.lines().find(|line| !line.trim().is_empty())?;
        let number =
            line.split_whitespace().find(|word| word.contains('.') && word.starts_with(char::is_numeric))?;
        Some((name.to_owned(), number.trim_end_matches([')', ',']).to_owned()))
    };
    let mut toolchain = Toolchain::default();
    for name in COMPILERS {
        toolchain.0.extend(version(name).await);
    }
    toolchain
}

/// `nvcc` is the toolkit's own, if it has one, with the compute capability.
pub(super) async fn compile(
    sources: &Sources,
    build: &Build,
    nvcc: Option<(Option<PathBuf>, i64)>,
    limit: std::time::Duration,
) -> anyhow::Result<Compiled> {
    let (usual, unit, options) = match build.language {
        Language::C => {
            ("cc", "tunefleet_entry.c", "-fPIC -Werror=implicit-function-declaration -Werror=int-conversion")
        }
        Language::Fortran => ("gfortran", "", "-fPIC -cpp"),
        Language::CudaHost => ("nvcc", "tunefleet_entry.cu", "-Xcompiler -fPIC"),
        _ => ("c++", "tunefleet_entry.cpp", "-fPIC"),
    };
    let (toolkits, architecture) = nvcc.unzip();
    let toolkits = toolkits.flatten().map(|path| path.to_string_lossy().into_owned());
    let mut words = vec![build.compiler.clone().or(toolkits).unwrap_or(usual.into())];
    let has = |prefixes: &[&str]| {
        build.flags.iter().any(|flag| prefixes.iter().any(|prefix| flag.starts_with(prefix)))
    };
    words.extend(
        options
            .split(' ')
            .chain(["-shared", "-I."])
            .chain((!has(&["-O"])).then_some("-O3"))
            .map(String::from),
    );
    let names_one = has(&["-arch", "-gencode", "--gpu-architecture", "--generate-code"]);
    words.extend(architecture.filter(|_| !names_one).map(|number| format!("-arch=sm_{number}")));

    let folder = write_sources(sources)?;
    if build.language == Language::Fortran {
        words.extend(build.defines.iter().map(|define| format!("-D{define}")));
        words.extend(build.pre_includes.iter().chain([&build.source]).map(|name| format!("./{name}")));
    } else {
        std::fs::write(folder.path().join(unit), entry(build))?;
        words.push(unit.into());
    }
    words.extend(build.flags.iter().cloned());
    // The user's `index` or `step` must not be taken for the C library's, and a missing function is a compile error.
    words.extend(
        ["-lm", "-Xlinker", "-Bsymbolic", "-Xlinker", "--no-undefined", "-o", LIBRARY].map(String::from),
    );

    let log = match command::run(&words, folder.path(), limit).await? {
        Ok(printed) => printed.output + &printed.log,
        Err(failure) => return Ok(Err(failure)),
    };
    let Ok(image) = std::fs::read(folder.path().join(LIBRARY)) else {
        return Ok(Err(super::compile_error("with these flags the compiler writes no library")));
    };
    Ok(Ok(Arc::new(Binary {
        image,
        symbol: build.name_expression.clone(),
        options: words,
        log,
        ..Binary::default()
    })))
}

fn entry(build: &Build) -> String {
    let macros = build.macro_lines();
    let includes =
        build.pre_includes.iter().chain([&build.source]).map(|name| format!("#include \"{name}\"\n"));
    let is_c = build.language == Language::C;
    let pass = |(position, number): (usize, &Option<Element>)| match number {
        Some(element) => format!("*({}*)tunefleet_arguments[{position}]", c_type(*element)),
        None if is_c => format!("*(void**)tunefleet_arguments[{position}]"),
        None => format!("tunefleet_array(tunefleet_arguments[{position}])"),
    };
    let call = format!(
        "{}({})",
        build.name_expression,
        build.numbers.iter().enumerate().map(pass).collect::<Vec<_>>().join(", ")
    );
    let body = if build.returns { format!("return {call};") } else { format!("{call}; return 0;") };
    let any_pointer = "struct tunefleet_array { void* tunefleet_at; tunefleet_array(void* tunefleet_from) \
        : tunefleet_at(*(void**)tunefleet_from) {} template <class tunefleet_type> operator tunefleet_type*() const \
        { return (tunefleet_type*)tunefleet_at; } };\nextern \"C\" ";
    format!(
        "{}{}__attribute__((visibility(\"default\"))) double {ENTRY}(void** tunefleet_arguments) {{ {body} }}\n",
        macros.chain(includes).collect::<String>(),
        if is_c { "" } else { any_pointer },
    )
}

fn c_type(element: Element) -> &'static str {
    match element {
        Element::I8 => "signed char",
        Element::Byte | Element::U8 => "unsigned char",
        Element::I16 => "short",
        Element::U16 => "unsigned short",
        Element::I32 => "int",
        Element::U32 => "unsigned",
        Element::I64 => "long long",
        Element::U64 => "unsigned long long",
        Element::F16 => "_Float16",
        Element::Bf16 => "__bf16",
        Element::F32 => "float",
        Element::F64 => "double",
    }
}
