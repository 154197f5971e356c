"""Turns a list of configurations, and what each of them has of something, into expressions of the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunefleet._errors import InputError
from tunefleet._problem import as_template
from tunefleet._tables import Formula, Tables
from tunefleet.triton._settings import UnsupportedError
from tunefleet.triton._space import Row


class Columns:
    """A column has one entry for each of the rows, in their order."""

    def __init__(self, names: Sequence[str], rows: Sequence[Row]) -> None:
        self._names = names
        self._rows = rows
        values = {name: list(dict.fromkeys(row[position] for row in rows)) for position, name in enumerate(names)}
        self.tables = Tables(values)

    def listed(self) -> Any:
        """The restriction that leaves only the rows, of all combinations of their values."""
        rows = set(self._rows)
        return self._tabulate(Formula(lambda *row: row in rows, self._names))

    def expression(self, column: Sequence[Any]) -> Any:
        # A table over fewer parameters is far smaller, so each one is dropped that the entries can be told without.
        needed = list(range(len(self._names))) if len(set(column)) > 1 else []
        for dropped in list(needed):
            rest = [position for position in needed if position != dropped]
            keys = self._cut(rest)
            if len(set(zip(keys, column))) == len(set(keys)):
                needed = rest
        table = dict(zip(self._cut(needed), column))
        names = [self._names[position] for position in needed]
        return self._tabulate(Formula(lambda *values: table.get(values, column[0]), names))

    def text(self, name: str, column: Sequence[str]) -> str:
        """Like `expression`, as a template. A column that spells the values of the parameter `name` is written as that."""
        if len(set(column)) == 1:
            return as_template(column[0])
        if name in self._names and list(column) == [str(row[self._names.index(name)]) for row in self._rows]:
            return f"{{{name}}}"
        return f"{{{self.expression(column)}}}"

    def _cut(self, positions: Sequence[int]) -> list[Row]:
        return [tuple(row[position] for position in positions) for row in self._rows]

    def _tabulate(self, formula: Formula) -> Any:
        try:
            return self.tables.expression(formula, "its list of configurations")
        except InputError as error:
            raise UnsupportedError("the values of its parameters have too many combinations") from error
