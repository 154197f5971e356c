"""Runs a call of the native module in another thread, while this one shows progress, calls back and takes Ctrl-C."""

from __future__ import annotations

import json
import logging
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from tunefleet import _native
from tunefleet._errors import InputError, TunefleetWarning

Json = Any
T = TypeVar("T")

# Without site packages and the user's settings, an interpreter starts in a few milliseconds.
CHILD_COMMAND = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_child.py"))]
# How long a searcher, the progress bar and Ctrl-C wait for their turn, in seconds.
POLL_INTERVAL = 0.02
PROGRESS_STEPS = 1000
LOG = logging.getLogger("tunefleet")


def encode(value: object) -> str:
    """JSON, for which paths and NumPy's numbers are plain values."""

    def plain(other: Any) -> Json:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if hasattr(other, "tolist"):
            return other.tolist()
        if isinstance(other, range):
            return list(other)
        raise InputError(f"{other!r} is not a number, a bool, text or a list of those")

    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"a setting cannot be stored: {error}") from error


def warn(message: str) -> None:
    """The warning points at the user's own line."""
    frame: Any = sys._getframe()
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("tunefleet", "contextlib", "triton"):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, TunefleetWarning, stacklevel=depth)


class Session:
    """One use of the library. Its compilers end when it is dropped."""

    def __init__(self, progress: bool | None = False, on_warning: Callable[[str], None] = warn) -> None:
        self.native = _native.Session(CHILD_COMMAND)
        self.was_interrupted = False
        self.progress = progress
        self._on_warning = on_warning
        self._bar: Any = None
        self._studies: list[Json] = []

    def call(self, work: Callable[[], T], drive: Callable[[list[Json]], None] | None = None) -> T:
        """Returns what `work` returns. Meanwhile `drive` gets the job's studies again and again.

        Ctrl-C has the work end early with what it has, and sets `was_interrupted`.
        """
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(work)
            try:
                while not wait([future], POLL_INTERVAL).done:
                    self.take_news()
                    if drive:
                        drive(self._studies)
                self.take_news()
            except KeyboardInterrupt:
                self.was_interrupted = True
                self.native.stop()
            except BaseException:
                self.native.stop()
                raise
            finally:
                if self._bar is not None:
                    self._bar.close()
                    self._bar = None
        return future.result()

    def call_to_end(self, work: Callable[[], T]) -> T:
        """Like `call`, for work of which a part is of no use."""
        try:
            return self.call(work)
        finally:
            if self.was_interrupted:
                raise KeyboardInterrupt

    def take_news(self) -> None:
        news = json.loads(self.native.take_news())
        for kind, text in news["messages"]:
            if kind == "note":
                LOG.info("%s", text)
            else:
                self._on_warning(text)
        if news["studies"]:
            self._studies = news["studies"]
            self._show_progress()

    def _show_progress(self) -> None:
        if self.progress is False:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            # Without a wish of the user's, tqdm draws only on a terminal or in a notebook.
            hidden = False if self.progress else None
            layout = "{percentage:3.0f}% {bar} {elapsed}, {desc}"
            self._bar = tqdm(desc="0 trials", total=PROGRESS_STEPS, bar_format=layout, disable=hidden, leave=False)
        done = sum(study["fraction_done"] for study in self._studies) / len(self._studies)
        self._bar.set_description_str(f"{sum(study['trials'] for study in self._studies)} trials", refresh=False)
        self._bar.update(round(done * PROGRESS_STEPS) - self._bar.n)
