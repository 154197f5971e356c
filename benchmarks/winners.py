#!/usr/bin/env python3
"""Judge tunefleet's winners, and Kernel Tuner's, by a separate, long, interleaved measurement.

usage: winners.py [TUNEFLEET] [--runs 10] [--only time|energy|search|online] [--online EXAMPLE]

Needs an H100, kernel-tuner and cuda-bindings. All tuning comes first, so that the judge does not disturb it.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import runs
from capture import Capture, Config
from judge import Judge

VECTOR_ADD = runs.HERE.parent / "kernels/vector_add/vector_add_float_1000000.json"
SGEMM = runs.CAPTURES / "sgemm_bench_2048x2048.json"
LARGE, SMALL = runs.CAPTURES / "sgemm_2048x2048.json", runs.CAPTURES / "sgemm_512x512.json"
# The fastest of all 5,112 configurations, in a recording of each space on an H100.
NAMES = ["BLOCK_M", "BLOCK_N", "BLOCK_K", "THREAD_M", "THREAD_N", "PAD", "UNROLL", "TRANSPOSE_A"]
RECORDED_BEST = {LARGE: dict(zip(NAMES, [128, 128, 32, 8, 8, 1, 4, 0])), SMALL: dict(zip(NAMES, [32, 32, 32, 2, 2, 4, 32, 0]))}


def tune(binary: str, capture: Path, count: int, *options: str) -> list[Any]:
    """Each run measures everything anew. Only the binaries are kept."""
    with tempfile.TemporaryDirectory() as folder:
        return [runs.tune(binary, capture, folder, "--remeasure", "--seed", str(seed), *options)[0] for seed in range(count)]


def search(binary: str, count: int) -> dict[Path, list[Config]]:
    """From empty caches: a few seconds for the large size, and then 100 trials for the small one."""
    winners: dict[Path, list[Config]] = {LARGE: [], SMALL: []}
    for seed in range(count):
        with tempfile.TemporaryDirectory() as folder:
            for path, budget in [(LARGE, ["--time", "9"]), (SMALL, ["--max-evals", "100"])]:
                study, wall = runs.tune(binary, path, folder, "--seed", str(seed), *budget)
                print(f"{path.stem}, seed {seed}: {study['trials']} trials in {wall:.1f} s", flush=True)
                winners[path].append(study["winner"]["config"])
    return winners


def online(example: Path) -> tuple[Config, float]:
    """What the launcher's example settles on."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([example.resolve()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        header, record = map(json.loads, Path(folder, "wisdom/vector_add_float.wisdom").read_text().splitlines())
    return dict(zip(header["tunable_parameters"], record["config"])), record["time"]


def report(path: Path, results: dict[str, list[tuple[Config, float]]], train: int) -> None:
    capture = Capture(path)
    times, best = Judge(capture).rank(capture.configs(), [config for own in results.values() for config, _ in own], train)
    for tuner, own in results.items():
        judged, times = times[: len(own)], times[len(own) :]
        losses = [100 * (time / best - 1) for time in judged]
        errors = [100 * (said / time - 1) for (_, said), time in zip(own, judged)]
        reported = f"reported times {min(errors):+.1f}% to {max(errors):+.1f}% from the judge's"
        print(
            f"{path.stem}, {tuner}: {len(own)} runs, {len({str(config) for config, _ in own})} winners,"
            f" {min(losses):.2f}% to {max(losses):.2f}% over the best, {best:.5f} ms;",
            reported if train == 1 else f"judged on {train} launches back to back, {reported}",
            flush=True,
        )


def main() -> None:
    parser = runs.parser()
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", choices=["time", "energy", "search", "online"])
    parser.add_argument("--online", type=Path, default=runs.HERE.parent / "target/release/examples/online")
    options = parser.parse_args()
    results: dict[Path, dict[str, list[tuple[Config, float]]]] = {}
    if options.only in (None, "time"):
        for path in [VECTOR_ADD, runs.CAPTURES / "reduce_16777216.json", SGEMM]:
            winners = [study["winner"] for study in tune(options.binary, path, options.runs)]
            results[path] = {"tunefleet": [(winner["config"], winner["time_ms"]) for winner in winners]}
        peers = [runs.kernel_tuner(VECTOR_ADD) for _ in range(options.runs)]
        results[VECTOR_ADD]["Kernel Tuner"] = [(peer["best"], peer["best_ms"]) for peer in peers]
    if options.only in (None, "online"):
        results.setdefault(VECTOR_ADD, {})["online"] = [online(options.online) for _ in range(options.runs)]
    if options.only in (None, "energy"):
        [study] = tune(options.binary, SGEMM, 1, "--minimize", "energy", "--max-evals", "48")
        said, direct = study["winner"]["energy_j"], Judge(Capture(SGEMM)).joules(study["winner"]["config"], 15)
        print(f"energy of {study['winner']['config']}: {said:.4f} J tuned, {direct:.4f} J read directly, {100 * (said / direct - 1):+.1f}%")
    searched = search(options.binary, options.runs) if options.only in (None, "search") else {}
    for path, own in results.items():
        # One step of the timer is 4% of the vector add, and next to nothing of a hundred.
        for train in [1, 100] if path == VECTOR_ADD else [1]:
            report(path, own, train)
    for path, winners in searched.items():
        times, best = Judge(Capture(path)).rank([RECORDED_BEST[path]], winners)
        print(f"{path.stem}: percent over the best, {best:.5f} ms: {[round(100 * (time / best - 1), 1) for time in times]}")


if __name__ == "__main__":
    main()
