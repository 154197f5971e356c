//! `tunefleet init`.

use serde_json::json;
use tunefleet_tuner::Tuner;
use tunefleet_tuner::starter::Starter;

use crate::args::{Init, StarterLanguage};
use crate::exit::Exit;
use crate::view::Output;

pub(super) fn run(tuner: &Tuner, args: &Init, output: Output) -> Result<(), Exit> {
    let starter = match args.language {
        StarterLanguage::Cuda => Starter::Cuda,
        StarterLanguage::Opencl => Starter::Opencl,
        StarterLanguage::C => Starter::C,
        StarterLanguage::Fortran => Starter::Fortran,
    };
    let written = match &args.from {
        Some(file) => tuner.convert(file, &args.search.paths(), &args.folder)?,
        None => starter.write(&args.folder)?,
    };
    let written: Vec<_> = written.iter().map(|path| path.display().to_string()).collect();
    output.print(&json!({ "written": written }), || {
        format!("wrote {}\nnext: tunefleet tune {} -o wisdom", written.join(", "), written[0])
    });
    Ok(())
}
