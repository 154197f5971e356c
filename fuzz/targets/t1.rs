//! T1 files.
#![no_main]

use tunefleet_fuzz::{exercise, write};
use tunefleet_shared::problem_file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(declared) = problem_file::read(&write("p.json", bytes), &Default::default(), false) {
        declared.inputs.iter().for_each(|input| exercise(&input.problem));
    }
});
