"""Finds a kernel's source and its language, and applies what Kernel Tuner does to source text."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunefleet._errors import InputError
from tunefleet._tables import Config

CUDA_NAMES = ["cuda", "cupy", "nvcuda", "pycuda"]
FORTRAN_COMPILERS = ("gfortran", "ftn", "flang", "ifort", "ifx", "nvfortran", "pgfortran")
UNROLL_PREFIX = "loop_unroll_factor"


@dataclass(frozen=True)
class Source:
    """`text` is the source, or a sample of it if it comes from `generator`."""

    text: str
    generator: Callable[[Config], str] | None
    # Those of its files, and the current one, where it looks for the files that it includes.
    folders: list[str]
    suffix: str


def read(kernel_source: Any, first_config: Config) -> Source:
    main, *others = kernel_source if isinstance(kernel_source, (list, tuple)) else [kernel_source]
    if not all(map(is_file_name, others)):
        raise InputError("`kernel_source`: all but the first of a list must be files, which the first includes")
    folders = [*(os.path.dirname(os.path.abspath(path)) for path in [main, *others] if is_file_name(path)), os.getcwd()]
    folders = list(dict.fromkeys(folders))
    if callable(main):
        return Source(main(dict(first_config)), main, folders, "")
    if not is_file_name(main):
        return Source(main, None, folders, "")
    try:
        text = Path(main).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"`kernel_source`: cannot read {main}: {error.strerror}") from error
    return Source(text, None, folders, Path(main).suffix.lower())


def is_file_name(given: Any) -> bool:
    return isinstance(given, os.PathLike) or (isinstance(given, str) and not re.search(r"[\n{;]", given))


def language_of(source: Source, lang: str | None, compiler: str | None) -> str:
    is_gpu_code = "__global__" in source.text
    name = (lang or ("cuda" if is_gpu_code else "opencl" if "__kernel" in source.text else "c")).lower()
    if name in CUDA_NAMES:
        return "cuda"
    if name == "opencl":
        return name
    if name not in ("c", "fortran"):
        raise InputError(f"`lang`: tunefleet cannot run {lang}; it has CUDA, CuPy, nvcuda, OpenCL, C and Fortran")
    if name == "fortran" or source.suffix == ".f90" or Path(compiler or "").name.startswith(FORTRAN_COMPILERS):
        return "fortran"
    uses_cuda = is_gpu_code or source.suffix == ".cu" or "#include <cuda" in source.text or compiler == "nvcc"
    return "cuda-host" if uses_cuda else "c++"


def split_template(kernel_name: str) -> tuple[str, list[str]]:
    """The name and the arguments of, for example, `add<float, pair<int, int>>`."""
    name, bracket, rest = kernel_name.strip().partition("<")
    arguments = [""] if bracket else []
    depth = 0
    for character in rest.removesuffix(">"):
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return name.strip(), [argument.strip() for argument in arguments]


def in_fortran_module(name: str, text: str) -> str:
    module = re.search(r"(?im)^\s*module\s+(?!procedure\b)(\w+)", text)
    return f"{module[1]}::{name}" if module else name


def unroll_macro(parameter: str) -> str:
    return f"TUNEFLEET_{parameter}"


def with_unroll_factors(text: str, factors: Sequence[str], language: str) -> str:
    """A factor of 0 leaves its pragma out. CUDA expands no macro in that pragma, so there each factor is a constant."""
    if not factors:
        return text
    lines = [f"constexpr int {name} = {unroll_macro(name)};" for name in factors if language == "cuda"] + ["#line 1"]
    for number, line in enumerate(text.splitlines(), start=1):
        pragma = re.match(r"\s*#\s*pragma\s+unroll\s*\(?\s*(\w+)", line)
        if pragma and pragma[1] in factors:
            lines += [f"#if {unroll_macro(pragma[1])} != 0", line, "#endif", f"#line {number + 1}"]
        else:
            lines.append(line)
    return "\n".join(lines) + "\n"
