"""Kernel Tuner's `tune_kernel` and `run_kernel`, carried out by tunefleet.

    import tunefleet.kernel_tuner as kernel_tuner

docs/python.md lists what differs.
"""

from tunefleet import __version__
from tunefleet.kernel_tuner import accuracy, observers, strategies, util
from tunefleet.kernel_tuner._interface import run_kernel, tune_kernel

__all__ = ["__version__", "accuracy", "observers", "run_kernel", "strategies", "tune_kernel", "util"]
