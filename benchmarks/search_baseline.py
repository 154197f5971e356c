#!/usr/bin/env python3
"""Run Kernel Tuner's strategies on recorded spaces, and plot them beside tunefleet's.

usage: cargo bench --bench search -- FOLDER... | search_baseline.py FOLDER... --plot docs/search.svg

Needs kernel-tuner and matplotlib. Each strategy has its default options, and is run anew for each budget.
"""

import argparse
import contextlib
import gzip
import io
import json
import random
import statistics
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy as np
from matplotlib import pyplot

STRATEGIES = ["random_sample", "genetic_algorithm", "simulated_annealing", "pso", "greedy_ils", "mls", "diff_evo", "dual_annealing"]
BUDGETS = [25, 100, 200]
SEEDS = 20


def qualities(path: Path) -> dict[tuple[str, int], float]:
    """The mean over seeds, by strategy and budget. A failed trial counts as a trial."""
    cache = json.loads(gzip.decompress(path.read_bytes()))
    names, parameters = cache["tune_params_keys"], cache["tune_params"]
    kept = [*names, "time", "compile_time", "verification_time", "benchmark_time"]
    cache["cache"] = {key: {name: own.get(name, 0) for name in kept} for key, own in cache["cache"].items() if own["time"] != "InvalidConfig"}
    best = min(own["time"] for own in cache["cache"].values() if isinstance(own["time"], float))
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        file.write(json.dumps(cache, indent=0))
        file.flush()

        def is_recorded(*values: Any) -> bool:
            return ",".join(map(str, values[0].values() if isinstance(values[0], dict) else values)) in cache["cache"]

        def quality(strategy: str, budget: int, seed: int) -> float:
            random.seed(seed)
            np.random.seed(seed)
            with contextlib.redirect_stdout(io.StringIO()):
                results, _ = kernel_tuner.tune_kernel(
                    cache["kernel_name"], f"__global__ void {cache['kernel_name']}() {{}}", cache["problem_size"], [], parameters,
                    restrictions=is_recorded, cache=file.name, simulation_mode=True, quiet=True,
                    strategy=strategy, strategy_options={"max_fevals": budget},
                )  # fmt: skip
            times = {tuple(own[name] for name in names): own.get("time") for own in results}
            return max((best / time for time in list(times.values())[:budget] if isinstance(time, float)), default=0.0)

        return {(own, budget): statistics.mean(quality(own, budget, seed) for seed in range(SEEDS)) for own in STRATEGIES for budget in BUDGETS}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path, required=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peers: dict[str, list[float]] = {}
    for folder in options.folders:
        gpus = [qualities(path) for path in sorted(folder.glob("*.gz")) if "_T4" not in path.name]
        cells = [max((statistics.mean(gpu[own, budget] for gpu in gpus), own) for own in STRATEGIES) for budget in BUDGETS]
        print(folder.name, [f"{budget} trials: {value:.3f} ({own})" for budget, (value, own) in zip(BUDGETS, cells)], flush=True)
        peers[folder.name] = [value for value, _ in cells]

    curves = {(own["space"], own["search"]): own["quality"] for own in map(json.loads, filter(lambda line: line.startswith("{"), sys.stdin))}
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, [plots] = pyplot.subplots(1, len(peers), figsize=(9, 3.4), squeeze=False, layout="constrained")
    for plot, (space, values) in zip(plots, peers.items()):
        for search, style in [("warm", "-"), ("cold", "--"), ("random", ":")]:
            plot.plot(range(1, BUDGETS[-1] + 1), curves[space, search], style, label=f"tunefleet, {search}")
        plot.plot(BUDGETS, values, "ks", label="Kernel Tuner, best of eight")
        plot.set(title=space, xlabel="trials", ylabel="best time / winner's time", ylim=(min(values) - 0.12, 1.005))
    plots[-1].legend(loc="lower right")
    figure.savefig(options.plot, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
