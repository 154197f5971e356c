"""Precision as a parameter, and the error that it costs."""

from __future__ import annotations

from typing import Any

from tunefleet._errors import InputError

MEASURES = {
    "rmse": ["rmse", "root mean squared"],
    "mean_absolute": ["mae", "absolute", "mean absolute"],
    "mean_relative": ["mre", "relative", "mean relative"],
    "max_absolute": ["max", "maximum", "max abs", "max absolute"],
    "max_relative": ["max rel", "max relative", "maximum relative"],
}


class TunablePrecision:
    """An array whose type is the value of the parameter `param_key`, such as `half`, `float` or `double`."""

    def __init__(self, param_key: str, array: Any, dtypes: object = None) -> None:
        if dtypes is not None:
            raise InputError("`dtypes` cannot be honoured; give the parameter the names of the types as its values")
        self.param_key = param_key
        self.array = array


class AccuracyObserver:
    """Records each configuration's error against `answer`, under `key`. By default that is the root mean square."""

    def __init__(self, metric: str | None = None, key: str = "error") -> None:
        name = str(metric or "rmse").lower().replace("_", " ").removesuffix(" error")
        found = [measure for measure, names in MEASURES.items() if name in names]
        if not found:
            raise InputError(f"`metric`: tunefleet cannot measure {metric!r}; it has RMSE, MAE, MRE, max and max rel")
        self.measure = found[0]
        self.key = key
