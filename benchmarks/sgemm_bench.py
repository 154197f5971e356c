#!/usr/bin/env python3
"""Time an exhaustive, verified, cold tuning of sgemm_bench with tunefleet and with Kernel Tuner.

usage: sgemm_bench.py [TUNEFLEET] [--runs 3] [--no-peer]

Needs a GPU, and for the peer kernel-tuner and cuda-bindings. tunefleet is timed as a whole process.
Kernel Tuner is timed around tune_kernel alone, without its imports or reading the data.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CAPTURE = "sgemm_bench_2048x2048.json"


def run_json(command: list[str]) -> Any:
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    done = subprocess.run(command, cwd=HERE / "captures", env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def time_tunefleet(binary: Path) -> float:
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        options = ["--strategy", "exhaustive", "--json", "--state", f"{empty}/state", "-o", f"{empty}/wisdom"]
        [study] = run_json([str(binary), "tune", CAPTURE, *options])
        wall = time.perf_counter() - start
    if study["statuses"] != {"ok": 213} or not study["winner"]["verified"]:
        sys.exit(f"not an exhaustive, verified run: {study['statuses']}")
    print(f"tunefleet: {wall:.2f} s, winner {study['winner']['time_ms']} ms on {study['device']}", flush=True)
    return wall


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary", type=Path, nargs="?", default=HERE.parent / "target/release/tunefleet")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    ours = statistics.median(time_tunefleet(options.binary.resolve()) for _ in range(options.runs))
    if not options.no_peer:
        peer = run_json([sys.executable, str(HERE / "kernel_tuner_baseline.py"), CAPTURE])
        print(f"{peer['peer']}: {peer['wall_s']} s for {peer['configs']} configurations, winner {peer['best_ms']:.4f} ms")
        print(f"tunefleet's median, {ours:.2f} s, is {peer['wall_s'] / ours:.1f} times faster")


if __name__ == "__main__":
    main()
