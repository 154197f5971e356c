"""Looks up tuned configurations."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable
from typing import Any

from tunefleet._errors import InputError
from tunefleet._fleet import Fleet
from tunefleet._jobs import FilePath
from tunefleet._session import Session


class Wisdom:
    """The records and selectors of a folder, of one wisdom file, or of a release of a fleet's channel, as they are now.

    `release` is a number, `latest`, or `@` and a tag.
    """

    def __init__(self, source: FilePath | Fleet, release: int | str = "latest") -> None:
        session = Session()
        if isinstance(source, Fleet):
            self._native = session.call_to_end(lambda: session.native.load_wisdom(None, source._address, str(release)))
        elif release != "latest":
            raise InputError("only a fleet has releases")
        else:
            self._native = session.call_to_end(lambda: session.native.load_wisdom(source, "{}", "latest"))

    def choose(self, key: str, device: str, size: int | Iterable[int]) -> dict[str, Any] | None:
        """The exact record's configuration, else the selector's pick, else that of the nearest record.

        Returns None if the key has no record. `device` is a device's exact name.
        """
        chosen = self._native.choose(key, device, three_axes(size))
        return None if chosen is None else dict(json.loads(chosen))


def three_axes(size: int | Iterable[int]) -> tuple[int, int, int]:
    axes = [operator.index(axis) for axis in (size if isinstance(size, Iterable) else [size])]
    if not 1 <= len(axes) <= 3 or min(axes) < 1:
        raise InputError(f"a size has one to three numbers from 1 up, and {size!r} does not")
    x, y, z, *_ = [*axes, 1, 1]
    return x, y, z
