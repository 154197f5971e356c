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
"tunefleet_constants.h",
];

/// What comes before the sources of a problem file: what nvcc gives every source, and what CUDA has dropped.
pub fn prelude(sources: &BTreeMap<String, String>) -> String {
    static TEXTURE_REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s*(static\s+)?texture\s*<").expect("a valid pattern"));
    let has_references = sources.values().any(|text| TEXTURE_REFERENCE.is_match(text));
    [
        include_str!("tunefleet_constants.h"),
        if has_references { include_str!("tunefleet_texture_references.h") } else { "" },
    ]
    .concat()
}
