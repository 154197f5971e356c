//! Wisdom files, which must also read the same after they are written.
#![no_main]

use tunefleet_shared::lossless_text;
use tunefleet_shared::wisdom::{WisdomFile, diff};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = WisdomFile::open(&lossless_text(bytes)) else { return };
    for record in file.records() {
        assert!(file.lookup(&record.device, record.problem_size).is_some());
        file.lookup("another device", Default::default());
    }
    let mut rewritten = WisdomFile::open(&file.to_string()).expect("a written file can be read");
    rewritten.absorb(&file).expect("a file fits itself");
    assert_eq!(diff(&[file], &[rewritten]), []);
});
