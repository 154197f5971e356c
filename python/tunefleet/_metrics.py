"""Metrics that are Python functions.

They are computed from each trial in the user's process. One that is the objective must also be known to the
coordinator, so it is called with symbols in the place of numbers, which record its arithmetic as an expression.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tunefleet._errors import InputError

MetricFunction = Callable[[Mapping[str, Any]], Any]


def text_of(operand: Any) -> str:
    if isinstance(operand, Symbol):
        return operand.text
    number = operand.item() if hasattr(operand, "item") else operand
    if not isinstance(number, (int, float)):
        raise TypeError(f"{operand!r} is not a number")
    # The expressions' integers have 64 bits, and Python's have no limit.
    return f"({float(number)!r})"


def operator(sign: str) -> tuple[Callable[[Symbol, Any], Symbol], Callable[[Symbol, Any], Symbol]]:
    """The methods for a symbol on the left of the sign, and for one on its right."""
    return (
        lambda symbol, other: Symbol(f"({symbol.text} {sign} {text_of(other)})"),
        lambda symbol, other: Symbol(f"({text_of(other)} {sign} {symbol.text})"),
    )


class Symbol:
    # NumPy's numbers then leave an operation to the symbol.
    __array_ufunc__ = None

    def __init__(self, text: str) -> None:
        self.text = text

    __add__, __radd__ = operator("+")
    __sub__, __rsub__ = operator("-")
    __mul__, __rmul__ = operator("*")
    __truediv__, __rtruediv__ = operator("/")
    __floordiv__, __rfloordiv__ = operator("//")
    __mod__, __rmod__ = operator("%")
    __pow__, __rpow__ = operator("**")

    def __neg__(self) -> Symbol:
        return Symbol(f"(-{self.text})")

    def __abs__(self) -> Symbol:
        return Symbol(f"abs({self.text})")

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value")

    def __eq__(self, other: object) -> bool:
        raise TypeError("it compares a value")

    def __hash__(self) -> int:
        raise TypeError("it looks a value up")


def trace(objective: str, metrics: Mapping[str, str | MetricFunction], names: Iterable[str]) -> str:
    """The expression of the metric `objective`, with the functions before it written out.

    `names` has those of the parameters and of the counters.
    """
    known: dict[str, Any] = {name: Symbol(name) for name in [*names, "time", "energy"]}
    for name, metric in metrics.items():
        try:
            known[name] = Symbol(f"({metric})" if isinstance(metric, str) else text_of(metric(known)))
        except Exception as error:
            if name == objective:
                raise InputError(
                    f"the objective `{name}` is more than arithmetic on the parameters, `time` and `energy` ({error!r}), "
                    "so the search cannot compute it; write it as text"
                ) from error
    return str(known[objective].text)
