#!/usr/bin/env python3
"""Compare `tunefleet.triton` with Triton's own autotuner, on a half-precision matrix product.

usage: triton_bench.py [--only first-call|search] [--tuners plain threads tunefleet]

Needs a GPU, PyTorch, Triton and the Python package. Each tuning runs in a process of its own, with every cache empty.
Triton's `do_bench` is the judge.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import triton
import tunefleet.triton
from triton.runtime.errors import OutOfResources
from triton_matmul import PLAIN, USUAL, WIDE, Tiling, grid, matmul

Shape = tuple[int, int, int]
SQUARE = (4096, 4096, 4096)
SKINNY = [(16, 4096, 4096), (128, 4096, 14336), (512, 512, 8192)]
KEY = ["M", "N", "K"]
# The budget of a search. Starting, the finals and the first launch come on top of it.
SEARCH_SECONDS = 10
JUDGE_ROUNDS = 7
JUDGE_MS_PER_ROUND = 20
# A warm launch is timed at a size at which the host is slower than the GPU, in turns of this many launches.
TINY = (64, 64, 64)
LAUNCHES_PER_TURN = 200
TURNS = 101


def arguments_of(shape: Shape) -> list[Any]:
    rows, columns, depth = shape
    sides = [(rows, depth), (depth, columns), (rows, columns)]
    return [*(torch.randn(own, device="cuda", dtype=torch.float16) for own in sides), *shape]


def first_call(tuner: str, shape: Shape) -> dict[str, Any]:
    """Runs in the child. `threads` is Triton's autotuner after all configurations were compiled on a thread for each core."""
    configs = [tiling.config() for tiling in (WIDE if tuner == "search" else PLAIN)]
    if tuner in ("plain", "threads"):
        kernel = triton.autotune(configs, KEY)(matmul)
    else:
        kernel = tunefleet.triton.autotune(configs, KEY, time=SEARCH_SECONDS if tuner == "search" else None)(matmul)
    arguments = arguments_of(shape)
    torch.cuda.synchronize()
    start = time.perf_counter()
    if tuner == "threads":
        with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
            kernel.warmup(*arguments, grid=grid(*shape[:2]))
    kernel[grid(*shape[:2])](*arguments)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    a, b, c = arguments[:3]
    torch.testing.assert_close(c, a @ b, atol=0.5, rtol=0.01)
    return {"seconds": seconds, "winner": Tiling.of(kernel.best_config)}


def folders_in(folder: str) -> dict[str, str]:
    return {name: f"{folder}/{name}" for name in ["TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_STATE_HOME"]}


def in_new_process(tuner: str, shape: Shape, folder: str) -> tuple[float, Tiling]:
    """The seconds that the first call takes, and its winner. The folder holds the wisdom and every cache."""
    command = [sys.executable, __file__, "--child", json.dumps([tuner, shape])]
    done = subprocess.run(command, env=os.environ | folders_in(folder), stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout)
    return report["seconds"], Tiling(*report["winner"])


def judge(shape: Shape, tilings: Iterable[Tiling]) -> dict[Tiling, float]:
    """The milliseconds of each that can run, as the median over interleaved rounds on a cold L2 cache."""
    arguments = arguments_of(shape)
    launches = {tiling: partial(matmul[grid(*shape[:2])], *arguments, **tiling.config().all_kwargs()) for tiling in tilings}
    with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
        for tiling in launches:
            matmul.warmup(*arguments, grid=grid(*shape[:2]), **tiling.config().all_kwargs())
    times: dict[Tiling, list[float]] = {}
    for tiling, launch in list(launches.items()) * JUDGE_ROUNDS:
        try:
            median = triton.testing.do_bench(launch, warmup=1, rep=JUDGE_MS_PER_ROUND, return_mode="median")
        except OutOfResources:
            continue
        times.setdefault(tiling, []).append(median)
    return {tiling: statistics.median(own) for tiling, own in times.items()}


def microseconds_per_launch(launch: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES_PER_TURN):
        launch()
    return (time.perf_counter() - start) / LAUNCHES_PER_TURN * 1e6


def compare_warm_launches(folder: str) -> None:
    configs = [tiling.config() for tiling in USUAL[3:5]]
    kernels = {
        "Triton": triton.autotune(configs, KEY)(matmul),
        "tunefleet": tunefleet.triton.autotune(configs, KEY, wisdom=folder)(matmul),
    }
    launches = {name: partial(kernel[grid(*TINY[:2])], *arguments_of(TINY)) for name, kernel in kernels.items()}
    turns = [{name: microseconds_per_launch(launch) for name, launch in launches.items()} for _ in range(TURNS)]
    for name in launches:
        print(f"a warm launch under {name} takes {statistics.median(turn[name] for turn in turns):.1f} µs of the host's time")


def compare_first_calls(tuners: list[str]) -> None:
    winners = {}
    for tuner in tuners:
        with tempfile.TemporaryDirectory() as folder:
            seconds, winners[tuner] = in_new_process(tuner, SQUARE, folder)
            print(f"{tuner}: the first call takes {seconds:.2f} s, and picks {winners[tuner]}", flush=True)
            if tuner == "tunefleet":
                seconds, winner = in_new_process(tuner, SQUARE, folder)
                print(f"{tuner}: in a second process it takes {seconds:.2f} s, and runs {winner}", flush=True)
                compare_warm_launches(f"{folder}/tiny")
    times = judge(SQUARE, winners.values())
    for tuner, winner in winners.items():
        print(f"{tuner}: the judge gives its winner {times[winner]:.4f} ms", flush=True)


def compare_search() -> None:
    for shape in SKINNY:
        with tempfile.TemporaryDirectory() as folder:
            seconds, winner = in_new_process("search", shape, folder)
        times = judge(shape, [*USUAL, winner])
        usual = min(times[tiling] for tiling in USUAL if tiling in times)
        print(
            f"{shape}: in {seconds:.1f} s, a search of {len(WIDE)} finds {winner}. It takes {times[winner]:.4f} ms, "
            f"and is {usual / times[winner]:.2f} times as fast as the best of the usual {len(USUAL)}",
            flush=True,
        )


def main() -> None:
    tuners = ["plain", "threads", "tunefleet"]
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=["first-call", "search"])
    parser.add_argument("--tuners", nargs="+", choices=tuners, default=tuners)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(first_call(*options.child)))
        return
    if options.only in (None, "first-call"):
        compare_first_calls(options.tuners)
    if options.only in (None, "search"):
        compare_search()


if __name__ == "__main__":
    main()
