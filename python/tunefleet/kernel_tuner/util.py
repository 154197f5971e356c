"""Helpers for the results of `tune_kernel`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

# What a result holds besides its parameters and what was measured.
BOOKKEEPING = [
    "times",
    "compile_time",
    "verification_time",
    "benchmark_time",
    "timestamp",
    "strategy_time",
    "framework_time",
]


class ErrorConfig(str):
    """Stands under `__error__` in the result of a configuration that failed. Its text is its class's name."""

    def __new__(cls, *_: object) -> ErrorConfig:  # noqa: PYI034
        return super().__new__(cls, cls.__name__)


class InvalidConfig(ErrorConfig):
    """It breaks a restriction."""


class CompilationFailedConfig(ErrorConfig):
    """It does not compile."""


class RuntimeFailedConfig(ErrorConfig):
    """It cannot be launched, crashes, hangs or computes wrongly."""


def get_best_config(
    results: Iterable[dict[str, Any]], objective: str, objective_higher_is_better: bool = False
) -> dict[str, Any]:
    """The result with the best value of the objective, among those that did not fail."""
    ran = [result for result in results if "__error__" not in result and not isinstance(result[objective], str)]
    return (max if objective_higher_is_better else min)(ran, key=lambda result: result[objective])


def get_config_string(
    params: Mapping[str, Any], keys: Iterable[str] | None = None, units: Mapping[str, str] | None = None
) -> str:
    """A result on one line."""

    def show(name: str) -> str:
        value = params[name]
        unit = "" if isinstance(value, ErrorConfig) else (units or {}).get(name, "")
        return f"{name}={value:.3f}{unit}" if isinstance(value, float) else f"{name}={value}{unit}"

    return ", ".join(show(name) for name in keys or params if name in params)
