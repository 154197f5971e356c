"""Runs a Python program with tunefleet as the tuner of all its `triton.autotune` kernels."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from tunefleet._errors import InputError
from tunefleet.triton import install
from tunefleet.triton._settings import MODES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tunefleet.triton", description=__doc__)
    parser.add_argument("--mode", choices=MODES, help="what a launch without a record does (default: tune)")
    parser.add_argument("--wisdom", metavar="DIR", help="the folder of records")
    parser.add_argument("--captures", metavar="DIR", help="the folder that the mode `capture` writes to")
    parser.add_argument("--time", type=float, metavar="SECONDS", help="how long one search may take")
    parser.add_argument(
        "--ignore-do-bench", action="store_true", help="also tune kernels that say how they are to be timed"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, as for python -m")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    try:
        install(
            mode=given.mode,
            wisdom=given.wisdom,
            captures=given.captures,
            time=given.time,
            ignore_do_bench=given.ignore_do_bench,
        )
    except InputError as error:
        parser.error(str(error))
    sys.argv = [given.program, *given.arguments]
    if given.is_module:
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.abspath(given.program))
        runpy.run_path(given.program, run_name="__main__")


if __name__ == "__main__":
    main()
