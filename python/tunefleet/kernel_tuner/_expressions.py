"""Kernel Tuner's ways to write something that depends on the parameters, each as a function of a configuration."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tunefleet._errors import InputError
from tunefleet._tables import Config, Formula

Parameters = Mapping[str, Sequence[Any]]
# A restriction with more combinations than this stays text, which needs no table.
MAX_TABULATED_COMBINATIONS = 20_000


def formula(text: str, parameters: Parameters, what: str) -> Formula:
    """The text is the user's own Python, as it is to Kernel Tuner."""
    words = set(re.findall(r"\w+", text))
    reads = [name for name in parameters if name in words]
    try:
        return Formula(eval(f"lambda {', '.join(reads)}: ({text}\n)", {"math": math}), reads)
    except SyntaxError as error:
        raise InputError(f"`{what}`: {text!r} is not an expression: {error.msg}") from error


def as_function(given: Any, parameters: Parameters, what: str) -> Callable[[Config], Any]:
    """`given` is a function, an expression or a number."""
    if callable(given):
        return given  # type: ignore[no-any-return]
    return formula(given, parameters, what) if isinstance(given, str) else lambda _: given


def with_values(text: str, parameters: Parameters) -> Formula:
    """Gives the text with each parameter's name replaced by its value. To a compiler, a bool is 1 or 0."""
    pieces = re.split(r"(\w+)", text)
    reads = [name for name in parameters if name in pieces]

    def fill_in(*values: Any) -> str:
        known = {name: int(value) if isinstance(value, bool) else value for name, value in zip(reads, values)}
        return "".join(str(known.get(piece, piece)) for piece in pieces)

    return Formula(fill_in, reads)


def restriction(given: Any, parameters: Parameters) -> str | Callable[[Config], Any]:
    if isinstance(given, str):
        test = formula(given, parameters, "restrictions")
        is_small = math.prod(len(parameters[name]) for name in test.reads) <= MAX_TABULATED_COMBINATIONS
        return test if is_small else given
    if not callable(given):
        raise InputError(f"`restrictions`: {given!r} is neither text nor a function")
    # A function takes the parameters that it names, or else the whole configuration.
    names = list(inspect.signature(given).parameters)
    if names and all(name in parameters for name in names):
        return Formula(given, names)
    if len(names) == 1:
        return given  # type: ignore[no-any-return]
    return Formula(given, list(parameters))


def grid_side(size: Any, axis: int, divisors: Any, parameters: Parameters) -> Callable[[Config], int]:
    """The blocks along one axis: its extent over the product of its divisors, rounded up."""
    extent = extent_of(size, axis, parameters)
    listed = divisors if isinstance(divisors, (list, tuple)) else [divisors]
    factors = [as_function(divisor, parameters, f"grid_div_{'xyz'[axis]}") for divisor in listed]
    return lambda config: math.ceil(int(extent(config)) / math.prod(factor(config) for factor in factors))


def extent_of(size: Any, axis: int, parameters: Parameters) -> Callable[[Config], Any]:
    if callable(size):
        return lambda config: extent_of(size(config), axis, parameters)(config)
    return as_function(axes_of(size)[axis], parameters, "problem_size")


def axes_of(size: Any) -> list[Any]:
    axes = list(size) if isinstance(size, Iterable) and not isinstance(size, str) else [size]
    if not 1 <= len(axes) <= 3:
        raise InputError("`problem_size` has one to three numbers")
    return axes + [1] * (3 - len(axes))
