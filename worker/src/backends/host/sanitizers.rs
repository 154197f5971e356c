//! AddressSanitizer and UndefinedBehaviorSanitizer, which the compiler builds into host code.

use std::ffi::c_void;

use anyhow::Context;
use libloading::os::unix::Library;
use tunefleet_measure::Candidate;

use crate::backends::Sanitizer;

/// With the second flag, the first finding ends the run.
pub(super) const FLAGS: [&str; 2] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
/// How the names of the sanitizer's library start, with GCC and with Clang.
const RUNTIMES: [&str; 2] = ["libasan.so", "libclang_rt.asan"];

/// The sanitizer's library must be the first in a process, so the executor starts with the one that the code needs.
pub(super) fn for_candidate(candidate: &Candidate) -> anyhow::Result<Sanitizer> {
    let texts = candidate.steps.iter().flat_map(|step| step.binary.image.split(|&byte| byte == 0));
    let runtime = texts
        .filter_map(|text| str::from_utf8(text).ok())
        .find(|text| RUNTIMES.iter().any(|name| text.starts_with(name)));
    let runtime = runtime.context("the compiler has not linked AddressSanitizer's library")?;
    Ok(Sanitizer {
        name: "the sanitizer",
        wrapper: Vec::new(),
        // The executor is killed in the end, so all its memory would look leaked.
        environment: vec![("LD_PRELOAD", runtime.into()), ("ASAN_OPTIONS", "detect_leaks=0".into())],
        findings: &["ERROR: AddressSanitizer: ", "runtime error: "],
        all_clear: None,
    })
}

/// Has AddressSanitizer report any access to this memory, if it is in the process.
pub(super) fn poison(address: usize, bytes: usize) {
    type Poison = unsafe extern "C" fn(*const c_void, usize);
    // SAFETY: the function has this type, and only marks the memory.
    unsafe {
        if let Ok(poison) = Library::this().get::<Poison>("__asan_poison_memory_region") {
            poison(address as *const c_void, bytes);
        }
    }
}
