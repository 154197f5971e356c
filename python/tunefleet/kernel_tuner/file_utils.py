"""Writes results, and a description of this machine, in the auto-tuning community's T4 format."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from tunefleet._session import Session
from tunefleet.kernel_tuner.util import BOOKKEEPING

SCHEMA_VERSION = "1.0.0"
# T4's names for the parts of a trial's time, with those of a result.
TIMES = {
    "compilation": "compile_time",
    "benchmark": "benchmark_time",
    "framework": "framework_time",
    "search_algorithm": "strategy_time",
    "validation": "verification_time",
}
INVALIDITIES = {
    None: "correct",
    "CompilationFailedConfig": "compile",
    "RuntimeFailedConfig": "runtime",
    "InvalidConfig": "constraints",
}


def store_output_file(
    output_filename: str, results: Iterable[Mapping[str, Any]], tune_params: Mapping[str, Any], objective: str = "time"
) -> None:
    """Writes the results of `tune_kernel`."""

    def entry(result: Mapping[str, Any]) -> dict[str, Any]:
        measured = [name for name in result if name not in [*tune_params, *BOOKKEEPING, "__error__"]]
        return {
            "timestamp": result["timestamp"],
            "configuration": {name: result[name] for name in tune_params},
            "times": {**{part: result[name] for part, name in TIMES.items()}, "runtimes": result.get("times", [])},
            "invalidity": INVALIDITIES[result.get("__error__")],
            "correctness": int("__error__" not in result),
            "measurements": [
                {"name": name, "value": result[name], "unit": "ms" if name == "time" else ""} for name in measured
            ],
            "objectives": [objective],
        }

    write(output_filename, {"metadata": {"timeunit": "milliseconds"}, "results": [entry(result) for result in results]})


def store_metadata_file(metadata_filename: str) -> None:
    """Writes this machine's system, devices and Python packages."""
    packages = sorted(f"{package.metadata['Name']}=={package.version}" for package in metadata.distributions())
    described = {
        "operating_system": platform.platform(),
        "hardware": {"hardware_description": json.loads(Session().native.devices())},
        "environment": {"requirements": packages},
    }
    write(metadata_filename, {"metadata": described})


def write(name: str, document: Mapping[str, Any]) -> None:
    text = json.dumps({"schema_version": SCHEMA_VERSION, **document}, default=lambda value: value.tolist())
    Path(name if str(name).endswith(".json") else f"{name}.json").write_text(text, encoding="utf-8")
