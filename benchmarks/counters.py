#!/usr/bin/env python3
"""Compare the hardware counters with Nsight Compute's, time `--profile`, and race the strategy `counters` against `bayes`.

usage: counters.py [TUNEFLEET] [--only agreement|profile|search] [--seeds N]

Needs a GPU whose counters this user may read, and for the agreement `ncu`.
"""

import csv
import statistics
import subprocess
import tempfile
from pathlib import Path

import runs

COUNTERS = ["dram__bytes.sum", "smsp__inst_executed.sum"]
VECTOR_ADD = runs.HERE.parent / "kernels/vector_add/vector_add_cuda.toml"
SGEMM_BENCH = runs.CAPTURES / "sgemm_bench_2048x2048.json"
KERNELS = {"vector_add": VECTOR_ADD, "reduce": runs.CAPTURES / "reduce_16777216.json", "sgemm": SGEMM_BENCH}
# A good result is within 2% of the best of sgemm's 5,112 configurations, which takes 0.564 ms on an H100.
GOOD_TIME = "0.575ms"
MAX_TRIALS = 600


def nsight_counters(binary: str, problem: Path, kernel: str) -> dict[str, float]:
    """Of the default configuration's first launch. Nsight Compute empties the caches before it."""
    command = ["ncu", "--clock-control", "none", "--target-processes", "all", "--csv", "--print-units", "base"]
    command += ["--metrics", ",".join(COUNTERS), "--kernel-name", kernel, "--launch-count", "1"]
    done = subprocess.run([*command, binary, "run", str(problem)], capture_output=True, text=True, check=True)
    rows = csv.DictReader(line for line in done.stdout.splitlines() if line.startswith('"'))
    return {row["Metric Name"]: float(row["Metric Value"].replace(",", "")) for row in rows}


def compare_with_nsight(binary: str) -> None:
    options = ["--max-evals", "1", "--flush-l2", *(f"--counter={name}" for name in COUNTERS)]
    for kernel, problem in KERNELS.items():
        with tempfile.TemporaryDirectory() as folder:
            study, _ = runs.tune(binary, problem, folder, *options)
        for name, theirs in nsight_counters(binary, problem, kernel).items():
            ours = study["default"]["counters"][name]
            print(f"{kernel}, {name}: {ours:.5g} against Nsight Compute's {theirs:.5g}, {ours / theirs - 1:+.1%}")


def time_profile(binary: str) -> None:
    for problem in [SGEMM_BENCH, VECTOR_ADD]:
        with tempfile.TemporaryDirectory() as folder:
            runs.tune(binary, problem, folder, "-s", "exhaustive")
            _, plain = runs.tune(binary, problem, folder, "-s", "exhaustive", "--remeasure")
            study, profiled = runs.tune(binary, problem, folder, "-s", "exhaustive", "--remeasure", "--profile")
        verdict = study["profile"]["verdict"] if study["profile"] else study["why_counters_are_missing"]
        print(f"{problem.name}: --profile adds {profiled - plain:.2f} s to {plain:.2f} s. {verdict}")


def race(binary: str, seeds: int) -> None:
    """Each run starts cold, and its wall time has the compiler, the profiler and the finals in it."""
    for strategy in ["bayes", "counters"]:
        walls = []
        trials = []
        for seed in range(seeds):
            options = ["-s", strategy, "--seed", str(seed), "--target", GOOD_TIME, "--max-evals", str(MAX_TRIALS)]
            with tempfile.TemporaryDirectory() as folder:
                study, wall = runs.tune(binary, runs.CAPTURES / "sgemm_2048x2048.json", folder, *options)
            if study["why_counters_are_missing"]:
                raise SystemExit(study["why_counters_are_missing"])
            walls.append(wall)
            trials.append(study["trials"])
        missed = sum(count >= MAX_TRIALS for count in trials)
        print(
            f"{strategy}: {statistics.median(walls):.1f} s and {statistics.median(trials):.0f} trials to {GOOD_TIME} "
            f"in the median, {max(walls):.1f} s at worst; {missed} of {seeds} runs did not get there",
            flush=True,
        )


def main() -> None:
    parser = runs.parser()
    parser.add_argument("--only", choices=["agreement", "profile", "search"])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.only in (None, "agreement"):
        compare_with_nsight(options.binary)
    if options.only in (None, "profile"):
        time_profile(options.binary)
    if options.only in (None, "search"):
        race(options.binary, options.seeds)


if __name__ == "__main__":
    main()
