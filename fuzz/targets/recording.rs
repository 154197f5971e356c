//! Recordings: CSV, Kernel Tuner's caches, T4 and KTT's results.
#![no_main]

use tunefleet_fuzz::{exercise, write};
use tunefleet_shared::recording::Recording;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let recordings = Recording::read_all(&write("k_8.csv", bytes)).unwrap_or_default();
    recordings.iter().flat_map(Recording::to_input).for_each(|input| exercise(&input.problem));
});
