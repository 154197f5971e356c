//! `tunefleet completions` and `man`.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use clap_complete::Shell;

use crate::args;
use crate::exit::Exit;

pub(super) fn completions(shell: Shell) -> Result<(), Exit> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::command(), "tunefleet", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub(super) fn man(folder: &Path) -> Result<(), Exit> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(args::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
        .map_err(Exit::BadInput)
}
