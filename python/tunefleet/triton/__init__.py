"""A replacement for `triton.autotune` that compiles in parallel, checks outputs and keeps its results.

docs/triton.md is the manual.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from tunefleet._errors import InputError
from tunefleet.triton._dispatch import Dispatcher
from tunefleet.triton._settings import Settings
from tunefleet.triton._space import Restriction, configs_of_space

__all__ = ["autotune", "install"]


def autotune(
    configs: Sequence[triton.Config] | None = None,
    key: Sequence[str] = (),
    *of_triton: Any,
    space: Mapping[str, Iterable[Any]] | None = None,
    restrictions: Iterable[Restriction] = (),
    **arguments: Any,
) -> Callable[[Any], Autotuner]:
    """Takes the arguments of `triton.autotune`, with their meanings, and the following.

    Args:
        space: In the place of `configs`, the values of each constant and of options such as `num_warps`.
        restrictions: Functions of a configuration from `space`, as a dict, which must all be true.
        mode: What a launch without a record does: `tune`, `choose` or `capture`.
        wisdom: The folder of records.
        captures: The folder that the mode `capture` writes to.
        time: The seconds that one search may take.
        max_evals: How many configurations one search may try.
        reference: Gets copies of the arguments by name, and returns what the outputs must hold, by name. By default
            outputs are compared with those of the first configuration.
        atol: The absolute tolerance of floating-point outputs.
        rtol: Their relative tolerance.
        scratch: The names of tensors that the kernel writes, and that are not compared.
        ignore_do_bench: Whether tunefleet times a kernel in its own way even if `do_bench`, `warmup`, `rep` or
            `use_cuda_graph` asks for another. By default such a kernel is left to Triton.
    """
    if (configs is None) == (space is None):
        raise InputError("give one of `configs` and `space`")
    restrictions = list(restrictions)
    if restrictions and space is None:
        raise InputError("`restrictions` need a `space`; prune `configs` with `prune_configs_by`")
    settings = Settings.take_from(arguments)
    listed = configs if space is None else configs_of_space(space, restrictions)

    def decorate(kernel: Any) -> Autotuner:
        tuner = triton.autotune(listed, key, *of_triton, **arguments)(kernel)
        tuner.run = Dispatcher(tuner, settings).run
        return tuner

    return decorate


def install(**arguments: Any) -> None:
    """Has tunefleet tune every `triton.autotune` kernel of this process, also those that are defined already.

    It takes `mode`, `wisdom`, `captures`, `time`, `max_evals`, `atol`, `rtol` and `ignore_do_bench`, as `autotune` does.
    """
    for name in arguments.keys() - {"mode", "wisdom", "captures", "time", "max_evals", "atol", "rtol", "ignore_do_bench"}:
        raise InputError(f"`install` has no argument `{name}`")
    settings = Settings.take_from(arguments)

    def run(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
        dispatcher = tuner.__dict__.get("_tunefleet_dispatcher")
        if dispatcher is None:
            dispatcher = tuner._tunefleet_dispatcher = Dispatcher(tuner, settings)
        return dispatcher.run(*args, **kwargs)

    Autotuner.run = run
