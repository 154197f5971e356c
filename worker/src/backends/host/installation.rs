//! Surveys the compilers, headers and libraries that host code can reach on this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tunefleet_shared::Digest;
use tunefleet_shared::problem::Language;
use tunefleet_shared::sources::{flag_values, included_names, reachable_headers};

use crate::backends::survey::{ToolUse, folders_in, identify_file, identify_program};
use crate::backends::{Sources, command};

const INCLUDE_OPTIONS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];

/// What a compiler says of itself.
#[derive(Default)]
struct Description {
    versions: Vec<String>,
    include_folders: Vec<PathBuf>,
    library_folders: Vec<PathBuf>,
}

/// `usual_compiler` is the one that runs unless the launch names others.
pub(in crate::backends) fn survey(tool_use: &ToolUse, sources: &Sources, usual_compiler: &str) -> Digest {
    let usual = tool_use.compilers.is_empty().then_some(usual_compiler);
    let compilers: BTreeSet<&str> = tool_use.compilers.iter().map(String::as_str).chain(usual).collect();
    let of_compiler = |compiler: &str| {
        let description = describe(compiler, tool_use.language);
        let headers = headers(tool_use, sources, &description);
        let libraries = libraries(tool_use, &description);
        (identify_program(compiler), description.versions, headers, libraries)
    };
    Digest::of(&compilers.into_iter().map(of_compiler).collect::<Vec<_>>())
}

/// A compiler that is missing, or that does not know GCC's options, gives an empty description.
fn describe(compiler: &str, language: Language) -> Description {
    let dialect = if matches!(language, Language::C | Language::Fortran) { "c" } else { "c++" };
    let verbose: &[&str] =
        if matches!(language, Language::CudaHost | Language::Cuda) { &["-Xcompiler", "-v"] } else { &["-v"] };
    let options = ["-E", "-x", dialect, "/dev/null"].into_iter().chain(verbose.iter().copied());
    let words: Vec<String> = [compiler].into_iter().chain(options).map(String::from).collect();
    let Ok(printed) = command::run(&mut command::command(&words, &std::env::temp_dir()), &Sources::new())
    else {
        return Description::default();
    };
    let lines = || printed.log.lines();
    let search_list =
        lines().skip_while(|line| !line.contains("search starts here")).filter(|line| line.starts_with(" /"));
    let library_path = lines().filter_map(|line| line.strip_prefix("LIBRARY_PATH="));
    Description {
        versions: lines().filter(|line| line.contains(" version ")).map(String::from).collect(),
        include_folders: search_list.map(|line| line.trim().into()).collect(),
        library_folders: library_path.flat_map(std::env::split_paths).collect(),
    }
}

/// The folders that these options name outside the problem, whose own folders are relative.
fn absolute_folders(flags: &[String], options: &[&str]) -> Vec<PathBuf> {
    flag_values(flags, options).map(PathBuf::from).filter(|folder| folder.is_absolute()).collect()
}

fn headers(tool_use: &ToolUse, sources: &Sources, description: &Description) -> Vec<Digest> {
    let mut folders = absolute_folders(&tool_use.flags, &INCLUDE_OPTIONS);
    folders.extend(description.include_folders.iter().cloned().chain(folders_in("CPATH")));
    let included = sources.values().flat_map(|text| included_names(text));
    let names = included.chain(flag_values(&tool_use.flags, &["-include"]));
    let mut digests: Vec<_> =
        reachable_headers(names, &folders).values().map(|text| Digest::of_bytes(text.as_bytes())).collect();
    if tool_use.language == Language::Fortran {
        let names = sources.values().flat_map(|text| text.lines().filter_map(file_of_fortran_line));
        digests.extend(
            names.filter_map(|name| folders.iter().find_map(|folder| identify_file(&folder.join(&name)))),
        );
    }
    digests
}

/// The file that a `use` or an `include` line of Fortran reads.
fn file_of_fortran_line(line: &str) -> Option<String> {
    let mut words = line.split([' ', '\t', ',', ':', '\'', '"']).filter(|word| !word.is_empty());
    match words.next()?.to_lowercase().as_str() {
        "use" => Some(format!("{}.mod", words.next()?.to_lowercase())),
        "include" => words.next().map(String::from),
        _ => None,
    }
}

/// The libraries and other files that the flags name.
fn libraries(tool_use: &ToolUse, description: &Description) -> Vec<Digest> {
    let mut folders = absolute_folders(&tool_use.flags, &["-L"]);
    folders.extend(description.library_folders.iter().cloned().chain(folders_in("LD_LIBRARY_PATH")));
    let names = flag_values(&tool_use.flags, &["-l"])
        .flat_map(|name| [format!("lib{name}.so"), format!("lib{name}.a")]);
    let searched = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
    let named = tool_use.flags.iter().map(Path::new).filter(|path| path.is_absolute()).map(Path::to_owned);
    let paths: BTreeSet<_> = searched.chain(named).filter_map(|path| path.canonicalize().ok()).collect();
    paths.iter().filter_map(|path| identify_file(path)).collect()
}
