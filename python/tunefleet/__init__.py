"""Tunes GPU kernels, on this machine or on a fleet. docs/python.md is the manual."""

from tunefleet import _native
from tunefleet._arrays import Array
from tunefleet._errors import InputError, Interrupted, NoWinnerError, TunefleetError, TunefleetWarning, TuningError
from tunefleet._fleet import Fleet, Job
from tunefleet._local import run, tune, verify
from tunefleet._problem import Problem
from tunefleet._results import Results, Study, Trial, Verification
from tunefleet._searching import Searcher, SearchSpace
from tunefleet._wisdom import Wisdom

__version__ = _native.VERSION
__all__ = [
    "Array",
    "Fleet",
    "InputError",
    "Interrupted",
    "Job",
    "NoWinnerError",
    "Problem",
    "Results",
    "SearchSpace",
    "Searcher",
    "Study",
    "Trial",
    "TunefleetError",
    "TunefleetWarning",
    "TuningError",
    "Verification",
    "Wisdom",
    "run",
    "tune",
    "verify",
]
