//! Builds host code into a shared library, with the system's compilers.

use tunefleet_measure::Fault;
use tunefleet_shared::problem::{Binary, Build, Element, Passing};

use super::signature;
use crate::backends::faults::compile_error;
use crate::backends::{CompileJob, command};

/// The name of the function `double ENTRY(void** arguments)`, which calls the user's function.
pub(super) const ENTRY: &str = "tunefleet_entry";
const LIBRARY: &str = "tunefleet_kernel.so";
/// The user's `index` or `step` must not be taken for the C library's, and a missing function is a compile error.
const LINK_OPTIONS: [&str; 7] =
    ["-lm", "-Xlinker", "-Bsymbolic", "-Xlinker", "--no-undefined", "-o", LIBRARY];

/// A library exports nothing but its entry. Otherwise two that are loaded side by side would share the static
/// variables of C++'s inline functions.
const EXPORTS: &str = "tunefleet_exports.map";

/// How one language is compiled.
pub(in crate::backends) struct Dialect {
    /// The program to run unless the build names another.
    pub compiler: String,
    pub options: Vec<String>,
    pub entry: Entry,
}

/// The language in which [`ENTRY`] is written.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::backends) enum Entry {
    C,
    Cpp {
        extension: &'static str,
    },
    /// A Fortran procedure takes only pointers, so it can be called without one.
    None,
}

/// Whether one of the user's flags starts with any of these.
pub(in crate::backends) fn has_flag(build: &Build, prefixes: &[&str]) -> bool {
    build.flags.iter().any(|flag| prefixes.iter().any(|prefix| flag.starts_with(prefix)))
}

pub(in crate::backends) fn compile(job: &CompileJob<'_>, dialect: &Dialect) -> Result<Binary, Fault> {
    let build = job.build;
    let folder = command::write_sources(job.sources, job.scratch)?;
    let mut words = vec![build.compiler.clone().unwrap_or_else(|| dialect.compiler.clone())];
    words.extend(dialect.options.iter().cloned());
    words.extend(["-shared", "-I.", "-g"].map(String::from));
    if !has_flag(build, &["-O"]) {
        words.push("-O3".into());
    }
    let extension = match dialect.entry {
        Entry::C => Some("c"),
        Entry::Cpp { extension } => Some(extension),
        Entry::None => None,
    };
    if let Some(extension) = extension {
        let unit = format!("{ENTRY}.{extension}");
        std::fs::write(folder.path().join(&unit), entry_source(build, dialect.entry == Entry::C))?;
        std::fs::write(folder.path().join(EXPORTS), format!("{{ global: {ENTRY}; local: *; }};\n"))?;
        words.extend([unit, "-Xlinker".into(), format!("--version-script={EXPORTS}")]);
    } else {
        words.extend(build.defines.iter().map(|define| format!("-D{define}")));
        words.extend(build.pre_includes.iter().chain([&build.source]).map(|name| format!("./{name}")));
    }
    words.extend(build.flags.iter().cloned());
    // Clang leaves its sanitizers' library to the program, unless it is told otherwise.
    if words[0].contains("clang") && has_flag(build, &["-fsanitize"]) {
        words.push("-shared-libsan".into());
    }
    words.extend(LINK_OPTIONS.map(String::from));

    // The debugging information names the working folder. Under this name, equal code gives equal libraries.
    let printed =
        command::run(command::command(&words, folder.path()).env("PWD", "/proc/self/cwd"), job.sources)?;
    let image = std::fs::read(folder.path().join(LIBRARY));
    let image =
        image.map_err(|_| compile_error("with these flags the compiler writes no library", job.sources))?;
    let signature = signature::read(&image, &build.name_expression, dialect.entry == Entry::None);
    let log = printed.output + &printed.log;
    Ok(Binary {
        image,
        symbol: build.name_expression.clone(),
        options: words,
        log,
        signature,
        ..Binary::default()
    })
}

/// A source that defines the macros, includes the user's files, and adds [`ENTRY`].
fn entry_source(build: &Build, is_c: bool) -> String {
    let macros = build.macro_lines();
    let includes =
        build.pre_includes.iter().chain([&build.source]).map(|name| format!("#include \"{name}\"\n"));
    let pass = |(position, passing): (usize, &Passing)| match passing {
        Passing::Number(element) => format!("*({}*)tunefleet_arguments[{position}]", c_type(*element)),
        Passing::Zero(Element::I64) => "0LL".into(),
        Passing::Zero(_) => "0ULL".into(),
        Passing::Struct { type_name, .. } => format!("*({type_name}*)tunefleet_arguments[{position}]"),
        Passing::Pointer if is_c => format!("*(void**)tunefleet_arguments[{position}]"),
        Passing::Pointer => format!("tunefleet_array(tunefleet_arguments[{position}])"),
    };
    let size_check = |(position, passing): (usize, &Passing)| match passing {
        Passing::Struct { type_name, bytes } => Some(format!(
            "{}(sizeof({type_name}) == {bytes}, \"the fields of argument {position} take {bytes} bytes, and its type does not\");\n",
            if is_c { "_Static_assert" } else { "static_assert" }
        )),
        _ => None,
    };
    let size_checks = build.passing.iter().enumerate().filter_map(size_check);
    let call = format!(
        "{}({})",
        build.name_expression,
        build.passing.iter().enumerate().map(pass).collect::<Vec<_>>().join(", ")
    );
    let body = if build.returns { format!("return {call};") } else { format!("{call}; return 0;") };
    let any_pointer = "struct tunefleet_array { void* tunefleet_at; tunefleet_array(void* tunefleet_from) \
        : tunefleet_at(*(void**)tunefleet_from) {} template <class tunefleet_type> operator tunefleet_type*() const \
        { return (tunefleet_type*)tunefleet_at; } };\nextern \"C\" ";
    format!(
        "{}{}__attribute__((visibility(\"default\"))) double {ENTRY}(void** tunefleet_arguments) {{ {body} }}\n",
        macros.chain(includes).chain(size_checks).collect::<String>(),
        if is_c { "" } else { any_pointer },
    )
}

fn c_type(element: Element) -> &'static str {
    match element {
        Element::I8 => "signed char",
        Element::Byte | Element::U8 | Element::E4m3 | Element::E5m2 => "unsigned char",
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
