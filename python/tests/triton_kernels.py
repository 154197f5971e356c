"""Kernels for the tests of `tunefleet.triton`, written as applications write them."""

import torch  # noqa: F401  (A compiler must do without it.)
import triton
import triton.language as tl
from triton.language.extra import libdevice

GAIN = tl.constexpr(2.0)
exponential = tl.exp


@triton.jit
def activate(x, KIND: tl.constexpr):
    if KIND == "tanh":
        return libdevice.tanh(x) * GAIN
    return exponential(x)


@triton.jit
def accumulate(out, x, bias, n, stride, alpha, KIND: tl.constexpr, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = True if EVEN else at < n
    value = alpha * activate(tl.load(x + at * stride, inside), KIND)
    if bias is not None:
        value += tl.load(bias + at, inside)
    tl.atomic_add(out + at, value, inside)


@triton.jit
def copy_tiles(source, target, ROWS: tl.constexpr):
    target.store([tl.program_id(0) * ROWS, 0], source.load([tl.program_id(0) * ROWS, 0]))
