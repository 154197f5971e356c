"""What a user can set besides Triton's own arguments."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tunefleet._errors import InputError

MODES = ("tune", "choose", "capture")


class UnsupportedError(Exception):
    """tunefleet cannot tune a launch, for the reason that the message gives. Triton's own tuner takes over."""


@dataclass(frozen=True)
class Settings:
    """`tunefleet.triton.autotune` explains each."""

    mode: str
    wisdom: Path
    captures: Path
    time: float | None = None
    max_evals: int | None = None
    reference: Callable[..., Mapping[str, Any]] | None = None
    atol: float | None = None
    rtol: float | None = None
    scratch: Sequence[str] = ()
    ignore_do_bench: bool = False

    @staticmethod
    def take_from(arguments: dict[str, Any]) -> Settings:
        """Removes its own from these arguments. Environment variables stand in for the mode and the folders."""
        given = {field.name: arguments.pop(field.name, None) for field in fields(Settings)}
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        defaults = {"mode": "tune", "wisdom": state / "tunefleet/triton", "captures": "captures"}
        for name, default in defaults.items():
            given[name] = given[name] or os.environ.get(f"TUNEFLEET_TRITON_{name.upper()}") or default
        if given["mode"] not in MODES:
            raise InputError(f"the mode `{given['mode']}` is not one of {', '.join(MODES)}")
        for name in ("wisdom", "captures"):
            given[name] = Path(given[name]).absolute()
        return Settings(**{name: value for name, value in given.items() if value is not None})
