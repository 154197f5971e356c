"""Names the records of a launch, and remembers which configurations have competed for each."""

from __future__ import annotations

import fcntl
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunefleet._errors import InputError
from tunefleet._wisdom import Wisdom, three_axes
from tunefleet.triton._space import Row, Space

# The version of the files that hold earlier trials.
TRIALS_FORMAT = 1
# This many hexadecimal digits of a hash tell the variants of a kernel apart.
KEY_DIGITS = 16
# A key names a file, so a kernel's name is cut to this length.
MAX_NAME_LENGTH = 100
# The time of each configuration in milliseconds, or None if it failed or a search passed it over.
Times = dict[Row, "float | None"]


def short_hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:KEY_DIGITS]


@dataclass(frozen=True)
class Record:
    """The place of one winner among the wisdom."""

    folder: Path
    key: str
    size: tuple[int, int, int]
    device: str

    @staticmethod
    def of_launch(
        folder: Path, name: str, code: str, specialization: Sequence[str], key_values: Sequence[Any], device: str
    ) -> Record:
        """The first three counts among the key's values are the size. All else goes into the wisdom's key."""
        counts = [position for position, value in enumerate(key_values) if type(value) is int and value > 0][:3]
        others = [None if position in counts else str(value) for position, value in enumerate(key_values)]
        # The block of a tensor descriptor belongs to the configuration, whose hook sets it.
        types = [re.sub(r"^(tensordesc<\w+)\[.*", r"\1>", entry) for entry in specialization]
        plain_name = re.sub(r"\W", "_", name, flags=re.ASCII)[:MAX_NAME_LENGTH]
        key = f"{plain_name}-{short_hash((code, types, others))}"
        return Record(folder, key, three_axes([key_values[position] for position in counts] or 1), device)

    def look_up(self, space: Space) -> tuple[Row | None, bool]:
        """The configuration that the wisdom gives, and whether that was tuned for this very size and device."""
        path = self.folder / f"{self.key}.wisdom"
        if not path.is_file():
            return None, False
        wisdom = Wisdom(path)
        row = space.row_of_record(wisdom.choose(self.key, self.device, self.size))
        return row, row is not None and wisdom._native.is_tuned(self.key, self.device, self.size)

    @property
    def label(self) -> str:
        return f"{self.key}-{'x'.join(map(str, self.size))}"

    @property
    def _trials_file(self) -> Path:
        return self.folder / ".trials" / f"{self.label}-{short_hash(self.device)}.json"

    def earlier_times(self, space: Space) -> Times:
        """It is empty if the record came from elsewhere, or was tuned with other parameters."""
        try:
            stored = json.loads(self._trials_file.read_text(encoding="utf-8"))
        except (FileNotFoundError, json.JSONDecodeError):
            return {}
        if stored["format"] > TRIALS_FORMAT:
            raise InputError(f"{self._trials_file} has format {stored['format']}; upgrade tunefleet to read it")
        return {tuple(row): time for row, time in stored["times"]} if stored["parameters"] == space.names else {}

    def keep_times(self, space: Space, times: Mapping[Row, float | None]) -> None:
        self._trials_file.parent.mkdir(exist_ok=True)
        unfinished = self._trials_file.with_suffix(".unfinished")
        stored = {"format": TRIALS_FORMAT, "parameters": space.names, "times": list(times.items())}
        unfinished.write_text(json.dumps(stored), encoding="utf-8")
        unfinished.replace(self._trials_file)

    @contextmanager
    def sole_tuner(self) -> Iterator[None]:
        """Waits until no other process tunes into this folder. One tuning takes all cores, and disturbs any other."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / ".triton.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                # A process that was forked meanwhile would hold the lock until it closes the file too.
                fcntl.flock(lock, fcntl.LOCK_UN)


class StagedWisdom:
    """A copy of a record's files. A search writes to it, and only a result that stands is published."""

    def __init__(self, record: Record, folder: Path) -> None:
        self.folder = folder
        self._published = record.folder
        self._name = f"{record.key}.wisdom"
        self._original = self._read_published()
        folder.mkdir()
        if self._original:
            (folder / self._name).write_bytes(self._original)

    def _read_published(self) -> bytes:
        path = self._published / self._name
        return path.read_bytes() if path.exists() else b""

    def publish(self) -> bool:
        """Returns False, and changes nothing, if another program has written the wisdom meanwhile."""
        if self._read_published() != self._original:
            return False
        for path in [*self.folder.glob("*.wisdom"), *self.folder.glob("*.selector")]:
            unfinished = self._published / f".{path.name}.unfinished"
            unfinished.write_bytes(path.read_bytes())
            unfinished.replace(self._published / path.name)
        return True
