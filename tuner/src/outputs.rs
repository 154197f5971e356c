//! Keeps an output from replacing an input.

use std::path::{Path, PathBuf};

use tunefleet_shared::files::is_same_file;
use tunefleet_shared::problem::Input;

/// Fails if the output is the file of one of these problems, one of their data files, or among `others`.
pub(crate) fn refuse_to_replace<'a>(
    output: &Path,
    inputs: &'a [Input],
    others: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let of_problems = inputs.iter().flat_map(|input| input.data.values().chain([&input.path]));
    match of_problems.chain(others).find(|input| is_same_file(output, input)) {
        Some(input) => anyhow::bail!(
            "writing {} would replace the input {}; choose another name",
            output.display(),
            input.display()
        ),
        None => Ok(()),
    }
}
