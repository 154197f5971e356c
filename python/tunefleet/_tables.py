"""Turns Python functions of the parameters into tables, which travel as data.

A function is called once for each combination of the parameters that it reads. Which those are is found out by
watching it. The table becomes a constant of the problem, and an expression looks into it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tunefleet._errors import InputError
from tunefleet._session import warn

# A table of this many entries takes a few seconds to make, and a few megabytes in the stored problem.
MAX_COMBINATIONS = 250_000
Config = Mapping[str, Any]


class WatchedConfig(Mapping[str, Any]):
    """A configuration that notes which of its parameters are read."""

    def __init__(self, values: dict[str, Any], reads: set[str]) -> None:
        self._values = values
        self._reads = reads

    def __getitem__(self, name: str) -> Any:
        value = self._values[name]
        self._reads.add(name)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Formula:
    """A function whose parameters are known, and which takes their values in that order. It needs no watching."""

    def __init__(self, function: Callable[..., Any], reads: Sequence[str]) -> None:
        self.function = function
        self.reads = list(reads)

    def __call__(self, config: Config) -> Any:
        return self.function(*map(config.__getitem__, self.reads))


class Table:
    """A function's result for each combination of some parameters, the last of which changes fastest."""

    def __init__(self, parameters: Mapping[str, Sequence[Any]], function: Callable[[Config], Any], what: str) -> None:
        self.what = what
        first = {name: values[0] for name, values in parameters.items()}
        reads = set(function.reads) if isinstance(function, Formula) else set()
        is_watched = not isinstance(function, Formula)
        if is_watched and isinstance(attempt(function, WatchedConfig(first, reads)), (TypeError, AttributeError)):
            # It may need a real dict, and what it reads of one cannot be seen.
            is_watched = False
            reads = set(parameters)
        while True:
            self.axes = {name: values for name, values in parameters.items() if name in reads and len(values) > 1}
            self._check_size()
            known = len(reads)
            self.entries = []
            for values in itertools.product(*self.axes.values()):
                config = {**first, **dict(zip(self.axes, values))}
                self.entries.append(attempt(function, WatchedConfig(config, reads) if is_watched else config))
                if len(reads) > known:
                    break
            else:
                return

    def _check_size(self) -> None:
        count = math.prod(map(len, self.axes.values()))
        if count > MAX_COMBINATIONS:
            raise InputError(
                f"{self.what} reads {', '.join(self.axes)}, which have {count} combinations, and a function may read "
                f"{MAX_COMBINATIONS}; write it as text, or as several that each read fewer parameters"
            )


def attempt(function: Callable[[Config], Any], config: Config) -> Any:
    """Its result or its exception. Another restriction may rule out a configuration for which it has no result."""
    try:
        return function(config)
    except Exception as error:  # noqa: BLE001
        return error


def literal(value: Any, what: str) -> Any:
    """The setting that stands for this very value. Text in a setting is an expression, so it is quoted."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, str):
        return repr(value)
    if not isinstance(value, (bool, int, float)):
        raise InputError(f"{what} gives {value!r}, where a number, a bool or text is needed")
    return value


class Tables:
    """The tables of one problem, with the constants and restrictions that they add to it."""

    def __init__(self, parameters: Mapping[str, Sequence[Any]]) -> None:
        self.parameters = parameters
        self.constants: dict[str, list[Any]] = {}
        self.restrictions: list[str] = []

    def expression(
        self, function: Callable[[Config], Any], what: str, convert: Callable[[Any], Any] | None = None
    ) -> Any:
        """A setting that has the function's value. Configurations for which it raises an exception are left out."""
        table = Table(self.parameters, function, what)
        errors = [entry for entry in table.entries if isinstance(entry, Exception)]
        if len(errors) == len(table.entries):
            raise errors[0]
        fallback = next(entry for entry in table.entries if not isinstance(entry, Exception))
        if errors:
            warn(
                f"{what} raises {errors[0]!r} for {len(errors)} combinations of {', '.join(table.axes)}, which are left out"
            )
            self.restrictions.append(
                self._look_up(table, [not isinstance(entry, Exception) for entry in table.entries])
            )
        values = (fallback if isinstance(entry, Exception) else entry for entry in table.entries)
        entries = [literal(convert(value) if convert else value, what) for value in values]
        is_constant = all(entry == entries[0] and type(entry) is type(entries[0]) for entry in entries)
        return entries[0] if is_constant else self._look_up(table, entries)

    def _look_up(self, table: Table, entries: list[Any]) -> str:
        terms = []
        stride = len(entries)
        for name, values in table.axes.items():
            stride //= len(values)
            listed = f"tunefleet_values_of_{name}"
            self.constants[listed] = [literal(value, name) for value in values]
            terms.append(
                f"{stride} * sum(tunefleet_at * ({name} == {listed}[tunefleet_at]) for tunefleet_at in range({len(values)}))"
            )
        name = f"tunefleet_table_{len(self.constants)}"
        self.constants[name] = entries
        return f"{name}[sum([{', '.join(terms)}])]"
