"""Turns Kernel Tuner's arguments, answers and special memories into a problem's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunefleet._arrays import Array, on_host
from tunefleet._checker import Checker
from tunefleet._errors import InputError
from tunefleet.kernel_tuner.accuracy import TunablePrecision

# Kernel Tuner compares with numpy.allclose, whose relative tolerance this is.
RTOL = 1e-5


@dataclass(frozen=True)
class Checking:
    """How outputs are judged. Without `atol`, the tolerance follows from each array's type."""

    answer: Sequence[Any] | None = None
    atol: float | None = None
    verify: Callable[..., Any] | None = None


def name_of(position: int) -> str:
    return f"argument_{position}"


def convert(arguments: Sequence[Any], checking: Checking) -> dict[str, Any]:
    answers = [None] * len(arguments) if checking.answer is None else checking.answer
    if len(answers) != len(arguments):
        raise InputError(f"`answer` has {len(answers)} entries, and there are {len(arguments)} arguments")
    converted: dict[str, Any] = {}
    for position, (given, answer) in enumerate(zip(arguments, answers)):
        name = name_of(position)
        if isinstance(given, np.generic):
            if answer is not None and not checking.verify and not np.allclose(answer, given):
                raise InputError(f"`answer`: {name} is a number, which no kernel can change")
            converted[name] = given
            continue
        array = converted[name] = Array(given)
        if isinstance(given, TunablePrecision):
            array.data = on_host(given.array, name).astype(np.float64, copy=False)
            array.settings["type"] = f"{{{given.param_key}}}"
        if checking.verify and (answer is not None or checking.answer is None):
            array.settings["output"] = True
        elif answer is None:
            # Kernel Tuner does not look at such an array, so the kernel may write it.
            array.settings["scratch"] = True
        else:
            array.expect = answer
            array.settings.update({} if checking.atol is None else {"atol": checking.atol, "rtol": RTOL})
    return converted


def checker_of(checking: Checking, count: int) -> Checker | None:
    """`verify` gets a list with an entry for each of the `count` arguments, which is None unless it has an answer."""
    verify = checking.verify
    if verify is None:
        return None
    taken = inspect.signature(verify).parameters.values()
    takes_atol = any(own.name == "atol" or own.kind is own.VAR_KEYWORD for own in taken)
    tolerance = {"atol": checking.atol} if takes_atol else {}
    return lambda outputs: verify(checking.answer, [outputs.get(name_of(at)) for at in range(count)], **tolerance)


def constants(cmem_args: Mapping[str, Any] | None) -> dict[str, Array]:
    arrays = {symbol: np.atleast_1d(on_host(given, symbol)) for symbol, given in (cmem_args or {}).items()}
    return {f"cmem_args_{symbol}": Array(array, symbol=symbol) for symbol, array in arrays.items()}


def textures(texmem_args: Mapping[str, Any] | None) -> dict[str, Array]:
    converted = {}
    for symbol, given in (texmem_args or {}).items():
        settings = dict(given) if isinstance(given, Mapping) else {"array": given}
        array = np.ascontiguousarray(on_host(settings.pop("array"), symbol))
        modes = settings.pop("address_mode", "clamp")
        mode, *other_modes = {modes} if isinstance(modes, str) else set(modes)
        if other_modes:
            raise InputError(f"`texmem_args`: all axes of `{symbol}` need the same address_mode")
        converted[f"texmem_args_{symbol}"] = Array(
            array,
            memory="texture",
            symbol=symbol,
            length=list(array.shape),
            address_mode=mode,
            filter=settings.pop("filter_mode", "point"),
            normalized_coordinates=bool(settings.pop("normalized_coordinates", False)),
        )
        if settings:
            raise InputError(f"`texmem_args`: `{symbol}` has no option {', '.join(map(repr, settings))}")
    return converted
