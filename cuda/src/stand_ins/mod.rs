//! The standard headers that Kernel Launcher lets kernels include, which NVRTC lacks.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

macro_rules! stand_ins {
    ($($name:literal $(or $alias:literal)?),* $(,)?) => {
        &[$(($name, include_str!($name)), $(($alias, concat!("#include <", $name, ">\n")),)?)*]
    };
}

/// Name and text.
pub(crate) const STAND_INS: &[(&str, &str)] = stand_ins![
    "assert.h" or "cassert",
    "float.h" or "cfloat",
    "limits.h" or "climits",
    "math.h" or "cmath",
    "stddef.h" or "cstddef",
    "stdint.h" or "cstdint",
    "stdio.h" or "cstdio",
    "stdlib.h" or "cstdlib",
    "algorithm",
    "complex",
    "iterator",
    "limits",
    "type_traits",
    "utility",
"cub/cub.cuh", "tunefleet_constants.h",
];

/// The C library's other headers, which NVRTC cannot compile. They are taken as empty, as they are where NVRTC does
/// not find them.
pub(crate) const HOST_HEADERS: &[&str] = &[
    "complex.h",
    "ctype.h",
    "errno.h",
    "fcntl.h",
    "fenv.h",
    "inttypes.h",
    "locale.h",
    "malloc.h",
    "memory.h",
    "pthread.h",
    "setjmp.h",
    "signal.h",
    "string.h",
    "strings.h",
    "sys/stat.h",
    "sys/time.h",
    "sys/types.h",
    "tgmath.h",
    "time.h",
    "uchar.h",
    "unistd.h",
    "wchar.h",
    "wctype.h",
];

/// What comes before the sources of a problem file: what nvcc gives every source, and what CUDA has dropped.
pub fn prelude(sources: &BTreeMap<String, String>) -> String {
    static PARTS: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| {
        let pattern = |text| Regex::new(text).expect("a valid pattern");
        [
            (pattern("INFINITY|NAN|HUGE_VAL"), include_str!("tunefleet_constants.h")),
            (pattern(r"(?m)^\s*(static\s+)?texture\s*<"), include_str!("tunefleet_texture_references.h")),
        ]
    });
    PARTS
        .iter()
        .filter(|(need, _)| sources.values().any(|text| need.is_match(text)))
        .map(|(_, text)| *text)
        .collect()
}
