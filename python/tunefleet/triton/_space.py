"""Triton's configurations as rows of parameter values, which is how problems and records hold them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import triton

from tunefleet._errors import InputError
from tunefleet._tables import MAX_COMBINATIONS
from tunefleet.triton._bundle import Bundle
from tunefleet.triton._settings import UnsupportedError

Restriction = Callable[[Mapping[str, Any]], Any]
Row = tuple[Any, ...]

# These are arguments of `triton.Config` itself, and not among its `kwargs`.
OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
# The value of a parameter in a configuration that does not set it.
UNSET = "unset"


def configs_of_space(space: Mapping[str, Iterable[Any]], restrictions: Sequence[Restriction]) -> list[triton.Config]:
    """Every combination that the restrictions allow."""
    lists = {name: list(values) for name, values in space.items()}
    count = math.prod(map(len, lists.values()))
    if count > MAX_COMBINATIONS:
        raise InputError(f"the space has {count} combinations, and may have {MAX_COMBINATIONS}")
    if not all(map(callable, restrictions)):
        raise InputError("each restriction is a function of a configuration")
    configs = []
    for values in itertools.product(*lists.values()):
        config = dict(zip(lists, values))
        if all(restriction(config) for restriction in restrictions):
            options = {name: config.pop(name) for name in OPTIONS if name in config}
            configs.append(triton.Config(config, **options))
    if not configs:
        raise InputError("no configuration of the space meets its restrictions")
    return configs


class Space:
    """A kernel's configurations, each under its row."""

    def __init__(self, configs: Sequence[triton.Config], bundle: Bundle) -> None:
        self.names = sorted({name for config in configs for name in config.all_kwargs()})
        self._bundle = bundle
        self._configs: dict[Row, triton.Config] = {}
        for config in configs:
            if self._configs.setdefault(self.row(config), config).pre_hook is not config.pre_hook:
                raise UnsupportedError("two of its configurations differ only in their hooks")

    def row(self, config: triton.Config) -> Row:
        """Numbers and bools stand for themselves. Any other value is its text in Python."""
        values = config.all_kwargs()
        for name in values.keys() - set(self.names):
            raise UnsupportedError(f"its pruning adds the parameter `{name}`")

        def stored(value: Any) -> Any:
            is_plain = isinstance(value, (int, float)) and math.isfinite(value)
            return value if is_plain else self._bundle.constant(value)

        return tuple(stored(values[name]) if name in values else UNSET for name in self.names)

    def row_of_record(self, record: Mapping[str, Any] | None) -> Row | None:
        """None if the record is of other parameters."""
        if record is None or sorted(record) != self.names:
            return None
        return tuple(record[name] for name in self.names)
