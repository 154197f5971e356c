#!/usr/bin/env python3
"""Time exhaustive, verified tuning with tunefleet and with Kernel Tuner.

usage: sgemm_bench.py [TUNEFLEET] [--runs 3] [--no-peer] [--timings]

Needs a GPU, and for the peer kernel-tuner and cuda-bindings. tunefleet is timed as a whole process.
Kernel Tuner is timed around tune_kernel alone, without its imports or reading the data.
"""

import statistics
import subprocess
import sys
import tempfile

import runs

SGEMM = runs.CAPTURES / "sgemm_bench_2048x2048.json"
HEAT = runs.CAPTURES / "heat.diffuse_250x200x120.json"


def only_compile(binary: str) -> float:
    """From the first compilation to the last, without starting up or reading data."""
    done = subprocess.run([binary, "check", str(SGEMM), "--compile-all"], capture_output=True, text=True, check=True)
    return float(done.stderr.split("213 compiled and 0 cached, in ")[1].split()[0])


def main() -> None:
    parser = runs.parser()
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--timings", action="store_true")
    options = parser.parse_args()
    times: dict[str, list[float]] = {"cold": [], "cached": [], "heat, cold": [], "only compiling": []}
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as sgemm, tempfile.TemporaryDirectory() as heat:
            for name, capture, folder, count in [("cold", SGEMM, sgemm, 213), ("cached", SGEMM, sgemm, 213), ("heat, cold", HEAT, heat, 1904)]:
                study, wall = runs.tune(options.binary, capture, folder, "-s", "exhaustive", "--remeasure", *["--timings"] * options.timings)
                if study["statuses"] != {"ok": count} or study["reused"]:
                    sys.exit(f"not an exhaustive run: {study['statuses']}")
                times[name].append(wall)
        times["only compiling"].append(only_compile(options.binary))
    medians = {name: statistics.median(own) for name, own in times.items()}
    for name, own in times.items():
        print(f"{name}: {medians[name]:.2f} s, the median of {[round(wall, 2) for wall in own]}")
    print(f"cold takes {medians['cold'] / medians['only compiling']:.2f} times as long as only compiling", flush=True)
    if not options.no_peer:
        peer = runs.kernel_tuner(SGEMM)
        print(f"{peer['peer']}: {peer['wall_s']} s for {peer['configs']} configurations")
        print(f"cold is {peer['wall_s'] / medians['cold']:.1f} times faster, and cached {peer['wall_s'] / medians['cached']:.1f}")


if __name__ == "__main__":
    main()
