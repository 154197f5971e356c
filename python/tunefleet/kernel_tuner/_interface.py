"""`tune_kernel` and `run_kernel`, with the arguments of Kernel Tuner 1.5."""

from __future__ import annotations

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tunefleet._errors import InputError
from tunefleet._fleet import Fleet
from tunefleet._jobs import request
from tunefleet._problem import declare
from tunefleet._results import Study
from tunefleet._session import LOG
from tunefleet.kernel_tuner import util
from tunefleet.kernel_tuner._arguments import Checking, name_of
from tunefleet.kernel_tuner._cache import Cache
from tunefleet.kernel_tuner._kernel import Kernel
from tunefleet.kernel_tuner._measuring import Measuring, Result
from tunefleet.kernel_tuner._tuning import Tuning, local_devices, new_session, select_devices
from tunefleet.kernel_tuner.strategies import search_options

# Kernel Tuner waits for a launch for ever. A kernel that hangs must not end the run, so this many seconds are the limit.
LAUNCH_TIMEOUT = 60
TIMED_PARTS = ["framework", "strategy", "compile", "verification", "benchmark"]


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int | str = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Mapping[str, Any] | None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: int | None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: bool | int | None = None,
    observers: Iterable[Any] | None = None,
    objective: str | Sequence[str] | None = None,
    objective_higher_is_better: bool | Sequence[bool] | None = None,
    objectives: Any = None,
    seed: int | None = None,
    fleet: Fleet | str | None = None,
) -> tuple[list[Result], dict[str, Any]]:
    """Tunes a kernel, and returns a result for each configuration and a description of the run.

    The arguments are Kernel Tuner's. `fleet`, a `tunefleet.Fleet` or a coordinator's URL, sends the call to that fleet,
    where `device` may be words in the name of a device class. The description's `best_config` is the finals' winner.
    """
    began = time.perf_counter()
    if objectives is not None:
        raise InputError("`objectives` cannot be honoured: tunefleet optimises one `objective` at a time")
    set_log_level(log)
    kernel = Kernel(
        kernel_name=kernel_name,
        kernel_source=kernel_source,
        problem_size=problem_size,
        arguments=arguments,
        parameters={name: declare(name, values)["values"] for name, values in tune_params.items()},
        grid_divisors=[grid_div_x, grid_div_y, grid_div_z],
        lang=lang,
        smem_args=smem_args,
        cmem_args=cmem_args,
        texmem_args=texmem_args,
        compiler=compiler,
        compiler_options=compiler_options,
        defines=defines,
        block_size_names=block_size_names,
    )
    measuring = Measuring(observers, metrics, objective, objective_higher_is_better)
    stored = None if cache is None else Cache(cache, kernel, measuring.objective)
    if simulation_mode and (stored is None or not stored.results or fleet):
        raise InputError("`simulation_mode` needs a `cache` with results, and no `fleet`")
    options = search_options(strategy, strategy_options)
    options.update(seed=seed or 0, iterations=iterations, timeout=LAUNCH_TIMEOUT, remeasure=True, devices=[])
    options["energy"] = measuring.needs_energy and not simulation_mode
    options["counters"] = [] if simulation_mode else measuring.counters

    session = new_session(quiet)
    if fleet:
        if platform or (device and not isinstance(device, str)):
            raise InputError("on a `fleet`, `device` is words in a device's name, and there is no `platform`")
        options["devices"] = [device] if device else []
    elif not simulation_mode:
        if kernel.language == "cuda":
            session.native.expect_cuda()
        options["devices"] = (
            [device] if isinstance(device, str) else select_devices(session, kernel, device, platform, parallel)
        )
        if stored and stored.results and isinstance(device, int):
            for found in local_devices(session, kernel)[device:][:1]:
                stored.require_device(found["name"])

    studies, results, best = Tuning(
        session=session,
        kernel=kernel,
        # Where errors are recorded, they are expected.
        checking=Checking(answer, None if measuring.accuracy and not verify else atol, verify),
        restrictions=restrictions
        if isinstance(restrictions, (list, tuple))
        else [restrictions]
        if restrictions
        else [],
        measuring=measuring,
        options=options,
        cache=stored,
        is_simulated=bool(simulation_mode),
        fleet=Fleet(fleet) if isinstance(fleet, str) else fleet,
    ).run()
    if not quiet:
        show(studies, results, best, measuring.objective, verbose)
    environment: dict[str, Any] = {
        "device_name": ", ".join(study.device for study in studies),
        "simulated": any(study.simulated for study in studies),
        "iterations": iterations,
        "compiler_options": compiler_options,
        "best_config": best,
        **{f"total_{part}_time": sum(result.get(f"{part}_time", 0) for result in results) for part in TIMED_PARTS},
    }
    # Compiling overlaps with everything else, so it is not subtracted.
    environment["overhead_time"] = max(0.0, 1e3 * (time.perf_counter() - began) - environment["total_benchmark_time"])
    return results, environment


def show(studies: list[Study], results: list[Result], best: Result, objective: str, verbose: bool) -> None:
    def line(result: Result) -> str:
        return util.get_config_string(result, [name for name in result if name not in util.BOOKKEEPING], {"time": "ms"})

    for study in studies:
        print(f"Using: {study.device}{' (simulated)' if study.simulated else ''}")
        for trial in study.trials:
            if verbose and trial.reason:
                print(f"skipped {util.get_config_string(trial.config)}: {trial.reason.splitlines()[0]}")
    for result in results:
        print(line(result))
    print(f"best by {objective}:\n{line(best)}")


def set_log_level(level: int | None) -> None:
    if level is not None:
        logging.basicConfig()
        LOG.setLevel(level)


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Mapping[str, Any] | None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    log: int | None = None,
) -> list[Any]:
    """Launches one configuration once, and returns what each argument then holds. The arguments are Kernel Tuner's."""
    set_log_level(log)
    kernel = Kernel(
        kernel_name=kernel_name,
        kernel_source=kernel_source,
        problem_size=problem_size,
        arguments=arguments,
        parameters={name: declare(name, [value])["values"] for name, value in params.items()},
        grid_divisors=[grid_div_x, grid_div_y, grid_div_z],
        lang=lang,
        smem_args=smem_args,
        cmem_args=cmem_args,
        texmem_args=texmem_args,
        compiler=compiler,
        compiler_options=compiler_options,
        defines=defines,
        block_size_names=block_size_names,
    )
    session = new_session(quiet)
    problem = kernel.problem(Checking())
    asked = request([problem], {"devices": select_devices(session, kernel, device, platform, None)})
    outputs = list(arguments)
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
        session.call_to_end(lambda: session.native.launch_once(asked, folder))
        for position in range(len(arguments)):
            if stored := problem._arrays.get(name_of(position)):
                outputs[position] = stored.like(np.load(Path(folder, f"{name_of(position)}.npy")))
    return outputs
