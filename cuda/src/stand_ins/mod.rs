//! The standard headers that Kernel Launcher lets kernels include, which NVRTC lacks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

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

/// The stand-ins, with other names for those of their template parameters and variables that these macros would
/// replace. A tuned parameter may well be called `T` or `N`. Each macro is given as `NAME=value`.
pub(crate) fn safe_from(defines: &[String]) -> Vec<(&'static str, Cow<'static, str>)> {
    // Numbers and file names are matched whole, so that their letters stay.
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d[\w.]*|\w+\.h\b|\w+").expect("a valid pattern"));
    let is_inner = |name: &&str| {
        name.len() == 1 || name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
    };
    let clashing: Vec<_> =
        defines.iter().filter_map(|define| define.split(['=', '(']).next()).filter(is_inner).collect();
    let rename = |word: &Captures<'_>| match clashing.contains(&&word[0]) {
        true => format!("tunefleet_{}", &word[0]),
        false => word[0].to_owned(),
    };
    let make_safe =
        |text: &'static str| if clashing.is_empty() { text.into() } else { WORD.replace_all(text, rename) };
    STAND_INS.iter().map(|&(name, text)| (name, make_safe(text))).collect()
}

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
