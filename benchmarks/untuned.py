#!/usr/bin/env python3
"""Judge selectors on recorded times, at sizes and on GPUs that they were not fitted to. Needs no GPU.

usage: untuned.py [TUNEFLEET] [--shapes CSV] [--gpus FILE...] [--seeds 30]

CSV has the times of benchmarks/shapes/gemm.toml. Each FILE is a Kernel Tuner cache of one space on one GPU.
"""

import csv
import gzip
import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import runs

TUNED_SIZES = 24
Times = dict[tuple[Any, ...], float]


def run(binary: str, *arguments: str) -> Any:
    return json.loads(subprocess.run([binary, *arguments, "--json"], capture_output=True, check=True).stdout)


def share(times: Times, config: list[Any]) -> float:
    """The best time over this configuration's, or 0 if it does not run."""
    return min(times.values()) / times.get(tuple(config), float("inf"))


def judge_sizes(binary: str, rows: list[dict[str, str]], times: dict[str, Times], *options: str) -> list[tuple[float, float]]:
    """Tunes on these rows. Gives, for each other size, the shares of the selector's pick and of Kernel Launcher's."""
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/times.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        run(binary, "tune", str(runs.SHAPES), "--replay", f"H100={folder}/times.csv", "--state", f"{folder}/state", "-o", folder, *options)
        lookups = run(binary, "wisdom", "explain", "--from", folder, *(f"--size={size}" for size in times))
    shares = []
    for lookup in lookups:
        if lookup["selection"]:
            of_size = times["x".join(map(str, lookup["problem_size"]))]
            shares.append((share(of_size, lookup["selection"]["config"]), share(of_size, lookup["record"]["config"])))
    return shares


def report(title: str, shares: list[tuple[float, float]]) -> None:
    for name, own in zip(["selector", "Kernel Launcher's rule"], zip(*shares)):
        print(f"{title}, {name}: mean {statistics.mean(own):.3f}, 5th percentile {sorted(own)[len(own) // 20]:.3f}, of {len(own)}", flush=True)


def untuned_sizes(binary: str, path: Path, seeds: int) -> None:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    parameters = list(rows[0])[: list(rows[0]).index("status")]
    times: dict[str, Times] = {}
    for row in rows:
        if row["status"] == "ok":
            times.setdefault(row["problem_size"], {})[tuple(int(row[name]) for name in parameters)] = float(row["time_ms"])
    shares = []
    for seed in range(seeds):
        tuned = set(random.Random(seed).sample(sorted(times), TUNED_SIZES))
        shares += judge_sizes(binary, [row for row in rows if row["problem_size"] in tuned], times)
    report("random sizes", shares)
    report("chosen sizes", judge_sizes(binary, rows, times, f"--max-sizes={TUNED_SIZES}"))


def untuned_gpus(binary: str, paths: list[Path]) -> None:
    shares = []
    for left_out in paths:
        cache = json.loads(gzip.decompress(left_out.read_bytes()))
        names = cache["tune_params_keys"]
        ran = [entry for entry in cache["cache"].values() if isinstance(entry["time"], float)]
        times = {tuple(entry[name] for name in names): entry["time"] for entry in ran}
        with tempfile.TemporaryDirectory() as folder:
            replays = [f"--replay={path}" for path in paths if path != left_out]
            run(binary, "tune", *replays, "-s", "exhaustive", "--state", f"{folder}/state", "-o", folder)
            [lookup] = run(binary, "wisdom", "explain", "--from", folder, "--device", cache["device_name"])
        shares.append((share(times, lookup["selection"]["config"]), share(times, lookup["record"]["config"])))
    report("GPUs left out", shares)


def main() -> None:
    parser = runs.parser()
    parser.add_argument("--shapes", type=Path)
    parser.add_argument("--gpus", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    if options.shapes:
        untuned_sizes(options.binary, options.shapes, options.seeds)
    if options.gpus:
        untuned_gpus(options.binary, options.gpus)


if __name__ == "__main__":
    main()
