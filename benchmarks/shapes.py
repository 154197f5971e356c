#!/usr/bin/env python3
"""Tune a matrix product exhaustively at 96 shapes, and judge the winners without any of tunefleet's code.

usage: shapes.py [TUNEFLEET] [--keep FOLDER] [--no-judge]

Needs a GPU, and for the judge cuda-bindings. With --keep, the wisdom and the selector stay in FOLDER/wisdom.
"""

import itertools
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import runs
from cuda.bindings import driver
from judge import Launch, Stopwatch, call

NAMES = ["BLOCK_M", "BLOCK_N", "BLOCK_K", "THREAD_M", "THREAD_N"]
VALUES = [[8, 16, 32, 64, 128], [8, 16, 32, 64, 128], [16, 32], [1, 2, 4, 8], [1, 2, 4, 8]]
# No matrix of any shape has more elements.
MAX_ELEMENTS = 1 << 25
# The fastest of one pass meet the winner in interleaved rounds of back-to-back launches.
RIVALS = 6
ROUNDS = 9
TRAIN = 10
Config = tuple[int, ...]


def is_valid(config: Config) -> bool:
    block_m, block_n, _, thread_m, thread_n = config
    return 64 <= block_m // thread_m * (block_n // thread_n) <= 512 and thread_m <= 2 * thread_n and thread_n <= 2 * thread_m


class ShapeJudge(Stopwatch):
    def __init__(self) -> None:
        super().__init__()
        self.configs = [config for config in itertools.product(*VALUES) if is_valid(config)]
        with ThreadPoolExecutor() as pool:
            self.functions = list(pool.map(self.compile, self.configs))
        contents = np.random.default_rng(0).random(MAX_ELEMENTS, np.float32)
        matrices = [call(driver.cuMemAlloc(contents.nbytes)) for _ in range(3)]
        for matrix in matrices:
            call(driver.cuMemcpyHtoD(matrix, contents, contents.nbytes))
        self.arguments = np.array([*map(int, matrices), 0, 0, 0], np.uint64)
        self.pointers = self.arguments.ctypes.data + 8 * np.arange(6, dtype=np.uint64)

    def compile(self, config: Config) -> Any:
        macros = [f"-D{name}={value}" for name, value in zip(NAMES, config)]
        return self.build(runs.SHAPES.with_suffix(".cu").read_text(), "gemm", macros)

    def launcher(self, number: int, rows: int, columns: int) -> Launch:
        block_m, block_n, _, thread_m, thread_n = self.configs[number]
        shape = [-(-columns // block_n), -(-rows // block_m), 1, block_n // thread_n, block_m // thread_m, 1]
        return lambda: driver.cuLaunchKernel(self.functions[number], *shape, 0, 0, self.pointers.ctypes.data, 0)

    def loss(self, size: list[int], winner: Config) -> float:
        """By what share the winner is slower than the best."""
        self.arguments[3:] = size
        launches = {number: self.launcher(number, *size[:2]) for number in range(len(self.configs))}
        first = {number: self.time(launch, 1) for number, launch in launches.items()}
        field = {*sorted(first, key=first.__getitem__)[:RIVALS], self.configs.index(winner)}
        times = self.medians({number: launches[number] for number in field}, ROUNDS, TRAIN)
        return times[self.configs.index(winner)] / min(times.values()) - 1


def main() -> None:
    parser = runs.parser()
    parser.add_argument("--keep")
    parser.add_argument("--no-judge", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        studies, wall = runs.tune_all(options.binary, runs.SHAPES, options.keep or folder, "-s", "exhaustive", "--timings")
    trials = sum(study["statuses"]["ok"] - study["reused"] for study in studies)
    print(f"{len(studies)} shapes and {trials} trials took {wall:.1f} s", flush=True)
    if not options.no_judge:
        judge = ShapeJudge()
        losses = [judge.loss(study["problem_size"], tuple(study["winner"]["config"][name] for name in NAMES)) for study in studies]
        print(f"the winners are {statistics.mean(losses):.2%} slower than the judge's best in the mean, and {max(losses):.1%} at worst")


if __name__ == "__main__":
    main()
