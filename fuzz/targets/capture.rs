//! Kernel Launcher's captures.
#![no_main]

use tunefleet_fuzz::{exercise, write};
use tunefleet_shared::capture;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(input) = capture::read(&write("capture.json", bytes), &Default::default()) {
        exercise(&input.problem);
    }
});
