"""The exceptions and warnings of the package. Their messages are the command line's."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tunefleet._results import Results


class TunefleetError(Exception):
    """The base of all of the package's errors."""


class InputError(TunefleetError, ValueError):
    """An argument, a file or a token is at fault."""


class TuningError(TunefleetError, RuntimeError):
    """Something went wrong while a valid request was carried out."""


class NoWinnerError(TuningError):
    """No study has a winner. `results` has the trials that say why."""

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has stopped a job. `results` has its trials so far, and the same call resumes it."""

    def __init__(self, results: Results) -> None:
        super().__init__("interrupted; what was measured is kept, and the same call resumes")
        self.results = results


class TunefleetWarning(UserWarning):
    """Something that you should look into. The work goes on."""
