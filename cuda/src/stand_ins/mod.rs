//! The standard headers that Kernel Launcher lets kernels include, which NVRTC lacks.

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
];
