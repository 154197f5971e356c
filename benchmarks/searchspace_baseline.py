#!/usr/bin/env python3
"""Time Kernel Tuner's Searchspace on T1 files: searchspace_baseline.py T1_FILE...

Kernel Tuner runs the files' Python, and so does this. Give it only files that you trust.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from kernel_tuner.searchspace import Searchspace


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        space = json.loads(path.read_text())["ConfigurationSpace"]
        parameters = {own["Name"]: eval(own["Values"]) for own in space["TuningParameters"]}
        times = []
        for _ in range(5):
            start = time.perf_counter()
            built = Searchspace(parameters, [own["Expression"] for own in space["Conditions"]], max_threads=1024)
            times.append(time.perf_counter() - start)
        print(f"{path}: {built.size} configurations in {1e3 * statistics.median(times):.0f} ms")


if __name__ == "__main__":
    main()
