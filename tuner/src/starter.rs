//! Writes a problem file to start from: an example, or that of another tool's file.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow};
use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::original_bytes;
use tunefleet_shared::problem_file::{self, SCHEMA};

use crate::Tuner;
use crate::error::{Error, OrBadInput, Result};

const SCHEMA_FILE: &str = "problem.schema.json";

/// The name and the text of a file of the vector addition in `kernels/`.
macro_rules! example {
    ($name:literal) => {
        ($name, include_str!(concat!("../../kernels/vector_add/", $name)))
    };
}

#[derive(Debug, Clone, Copy)]
pub enum Starter {
    Cuda,
    Opencl,
    C,
    Fortran,
}

impl Starter {
    /// Returns the files that it wrote, the problem file first. It replaces no problem file and no kernel.
    pub fn write(self, folder: &Path) -> Result<Vec<PathBuf>> {
        let ((problem_name, settings), source) = match self {
            Self::Cuda => (example!("vector_add_cuda.toml"), example!("vector_add.cu")),
            Self::Opencl => (example!("vector_add_opencl.toml"), example!("vector_add.cl")),
            Self::C => (example!("vector_add_c.toml"), example!("vector_add.c")),
            Self::Fortran => (example!("vector_add_fortran.toml"), example!("vector_add.f90")),
        };
        write_new(folder, (problem_name, settings), [source])
    }
}

impl Tuner {
    /// Writes the problem file of a T1 file or a capture. Returns the files that it wrote, the problem file first.
    pub fn convert(&self, file: &Path, paths: &SearchPaths, folder: &Path) -> Result<Vec<PathBuf>> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))
            .or_bad_input()?;
        let converted = problem_file::convert(file, paths, folder).or_bad_input()?;
        let name = format!("{}.toml", file.file_stem().unwrap_or_default().to_string_lossy());
        let sources = converted.sources.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let written = write_new(folder, (&name, &converted.settings), sources)?;
        converted
            .warnings
            .iter()
            .for_each(|warning| self.events.warn(format_args!("{}: {warning}", file.display())));
        if let Err(error) = problem_file::read(&written[0], &SearchPaths::default(), true) {
            self.events.warn(format_args!("this must be mended before it can be tuned: {error}"));
        }
        Ok(written)
    }
}

/// Writes a problem file, its sources and the schema, each given as a name and a text. It writes nothing if that would
/// change a problem file or a source that exists.
fn write_new<'a>(
    folder: &Path,
    (problem_name, settings): (&str, &str),
    sources: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Vec<PathBuf>> {
    let settings = format!("#:schema {SCHEMA_FILE}\n{settings}");
    let mut files = vec![(folder.join(problem_name), settings.as_str())];
    for (name, text) in sources {
        let path = folder.join(name);
        let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if is_inside && !fs::read(&path).is_ok_and(|existing| existing == *original_bytes(text)) {
            files.push((path, text));
        }
    }
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(Error::BadInput(anyhow!("{} exists already; name another folder", taken.display())));
    }
    files.push((folder.join(SCHEMA_FILE), SCHEMA));
    for (path, text) in &files {
        let write = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| {
            tunefleet_shared::files::replace(path, |mut file| file.write_all(&original_bytes(text)))
        });
        write.with_context(|| format!("cannot write {}", path.display())).or_bad_input()?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
