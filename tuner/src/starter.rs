//! Writes a problem file and a kernel to start from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use tunefleet_shared::problem_file::SCHEMA;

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
        if let Some(taken) =
            [problem_name, source.0].map(|name| folder.join(name)).iter().find(|path| path.exists())
        {
            return Err(Error::BadInput(anyhow!("{} exists already; name another folder", taken.display())));
        }
        let settings = format!("#:schema {SCHEMA_FILE}\n{settings}");
        let mut written = Vec::new();
        for (name, text) in [(problem_name, settings.as_str()), source, (SCHEMA_FILE, SCHEMA)] {
            let path = folder.join(name);
            let write = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
            write.with_context(|| format!("cannot write {}", path.display())).or_bad_input()?;
            written.push(path);
        }
        Ok(written)
    }
}
