//! Kernels as people write them: with any argument, in any precision, and with other tools' annotations and files.

mod arguments;
mod compiling;
mod gpu;
mod other_tools;
mod precision;

use serde_json::Value as Json;

use crate::support::*;

/// Writes `p.toml`, with a size `n` of 256 and these settings, and the source of its kernel `k`.
fn problem(settings: &str, file: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    let kernel = format!("[kernel]\nname = 'k'\nsource = '{file}'");
    let settings = if settings.contains("[kernel]") {
        settings.replace("[kernel]", &kernel)
    } else {
        format!("{settings}\n{kernel}")
    };
    scratch.write("p.toml", format!("size = {{ n = 256 }}\n{settings}"));
    scratch.write(file, source);
    scratch
}

/// Tunes, and gives the study. Every configuration must pass, and the winner must be verified.
#[track_caller]
fn tune_verified(scratch: &Scratch, line: &str) -> Json {
    let ran = scratch.run(&format!("tune {line} -i 1 --json")).exits(0);
    let study = ran.json()[0].clone();
    assert_eq!(study["statuses"]["ok"], study["configurations"], "{}\n{study:#}", ran.stderr);
    assert_eq!(study["winner"]["verified"], true, "{}", ran.stderr);
    study
}

/// Replaces a part of `p.toml`.
fn edit(scratch: &Scratch, old: &str, new: &str) {
    let text = scratch.read("p.toml");
    assert!(text.contains(old), "no `{old}` in {text}");
    scratch.write("p.toml", text.replace(old, new));
}
