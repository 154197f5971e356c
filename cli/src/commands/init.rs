//! `tunefleet init`.

use serde_json::json;
use tunefleet_tuner::starter::Starter;

use crate::args::{Init, StarterLanguage};
use crate::exit::Exit;
use crate::view::Output;

pub(super) fn run(args: &Init, output: Output) -> Result<(), Exit> {
    let starter = match args.language {
        StarterLanguage::Cuda => Starter::Cuda,
        StarterLanguage::Opencl => Starter::Opencl,
        StarterLanguage::C => Starter::C,
        StarterLanguage::Fortran => Starter::Fortran,
    };
    let written: Vec<_> =
        starter.write(&args.folder)?.iter().map(|path| path.display().to_string()).collect();
    output.print(&json!({ "written": written }), || {
        format!("wrote {}\nnext: tunefleet tune {} -o wisdom", written.join(", "), written[0])
    });
    Ok(())
}
