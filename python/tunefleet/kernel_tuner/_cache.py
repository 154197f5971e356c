"""Kernel Tuner's cache files."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tunefleet._errors import InputError
from tunefleet._session import encode
from tunefleet.kernel_tuner import util
from tunefleet.kernel_tuner._kernel import Kernel

Result = dict[str, Any]
ERRORS: dict[Any, Any] = {
    error(): error for error in [util.InvalidConfig, util.CompilationFailedConfig, util.RuntimeFailedConfig]
}


class Cache:
    """The results that a file holds, by their parameters' values with commas between them."""

    def __init__(self, name: str | os.PathLike[str], kernel: Kernel, objective: str) -> None:
        self.path = Path(name if str(name).endswith(".json") else f"{name}.json")
        self._names = list(kernel.parameters)
        size = "callable" if callable(kernel.problem_size) else json.loads(encode(kernel.problem_size))
        header = {"kernel_name": kernel.kernel_name, "problem_size": size, "tune_params_keys": self._names}
        self._document: dict[str, Any] = {
            "device_name": "",
            **header,
            "tune_params": kernel.parameters,
            "objective": [objective],
            "cache": {},
        }
        if self.path.exists():
            stored = self._read()
            for field in (field for field, own in header.items() if as_list(stored.get(field)) != as_list(own)):
                raise InputError(
                    f"`cache`: {self.path} has the {field} {stored.get(field)}, and this call has {header[field]}"
                )
            self._document = {**stored, "tune_params": kernel.parameters}
        self.results: dict[str, Result] = self._document["cache"]
        for result in self.results.values():
            # Older versions put the error in the place of the time.
            error = ERRORS.get(result.get("__error__", result.get("time")))
            result.update({"__error__": error()} if error else {})
        if not os.access(self.path.parent, os.W_OK):
            raise InputError(f"`cache`: cannot write {self.path}")

    def _read(self) -> Any:
        text = self.path.read_text(encoding="utf-8-sig").rstrip()
        # Kernel Tuner closes its file only at the end of a run.
        for whole in [text, text.removesuffix(",") + "}}"]:
            try:
                document = json.loads(whole)
            except ValueError:
                continue
            if isinstance(document, dict) and isinstance(document.get("cache"), dict):
                return document
        raise InputError(f"`cache`: {self.path} is not a cache file")

    def key_of(self, config: Result) -> str:
        return ",".join(str(config[name]) for name in self._names)

    def require_device(self, device_name: str) -> None:
        stored = self._document["device_name"]
        if stored and stored.strip() != device_name:
            raise InputError(f"`cache`: {self.path} is of the device {stored}, and this is {device_name}")

    def add(self, device_name: str, results: Iterable[Result]) -> None:
        """Replaces the file in one step, so that an interruption loses nothing."""
        self.require_device(device_name)
        self._document["device_name"] = device_name
        self.results.update({self.key_of(result): result for result in results})
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            new = Path(folder, "cache.json")
            new.write_text(json.dumps(self._document, default=lambda value: value.tolist()), encoding="utf-8")
            new.replace(self.path)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
