//! Recordings: CSV, Kernel Tuner's caches, T4 and KTT's results.
#![no_main]

use tunefleet_fuzz::{exercise, write};
use tunefleet_shared::recording::Recording;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(input) = Recording::read(&write("k_8.csv", bytes)).and_then(|recording| recording.to_input()) {
        exercise(&input.problem);
    }
});
