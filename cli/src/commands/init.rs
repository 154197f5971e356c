//! `tunefleet init`.

use std::fs;

use anyhow::{Context, anyhow};
use serde_json::json;
use tunefleet_shared::problem_file::SCHEMA;

use crate::args::{Init, Starter};
use crate::exit::{Exit, OrBadInput};
use crate::view::Output;

const SCHEMA_FILE: &str = "problem.schema.json";

macro_rules! example {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../kernels/vector_add/", $name)))),*] };
}

pub(super) fn run(args: &Init, output: Output) -> Result<(), Exit> {
    let [(problem, settings), source] = match args.language {
        Starter::Cuda => example!["vector_add_cuda.toml", "vector_add.cu"],
        Starter::Opencl => example!["vector_add_opencl.toml", "vector_add.cl"],
        Starter::C => example!["vector_add_c.toml", "vector_add.c"],
        Starter::Fortran => example!["vector_add_fortran.toml", "vector_add.f90"],
    };
    if let Some(taken) =
        [problem, source.0].map(|name| args.folder.join(name)).iter().find(|path| path.exists())
    {
        return Err(Exit::BadInput(anyhow!("{} exists already; name another folder", taken.display())));
    }
    let (settings, mut written) = (format!("#:schema {SCHEMA_FILE}\n{settings}"), Vec::new());
    for (name, text) in [(problem, settings.as_str()), source, (SCHEMA_FILE, SCHEMA)] {
        let path = args.folder.join(name);
        let write = fs::create_dir_all(&args.folder).and_then(|()| fs::write(&path, text));
        write.with_context(|| format!("cannot write {}", path.display())).or_bad_input()?;
        written.push(path.display().to_string());
    }
    output.print(&json!({ "written": written }), || {
        format!("wrote {}\nnext: tunefleet tune {} -o wisdom", written.join(", "), written[0])
    });
    Ok(())
}
