"""Works out what Triton would compile and launch for each configuration, without doing either."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, create_function_from_signature

from tunefleet.triton._bundle import Bundle
from tunefleet.triton._settings import Settings, UnsupportedError

# These arguments of `run` are no arguments of the kernel.
OF_THE_LAUNCH = ("grid", "warmup")


@dataclass(frozen=True)
class Call:
    """One configuration's launch."""

    # For each of the kernel's parameters, its type or its constant value.
    signature: dict[str, str]
    # The values of the parameters that are not constants.
    arguments: dict[str, Any]
    options: dict[str, str]
    grid: tuple[int, int, int]


class Kernel:
    """The jitted function under an autotuner, with the heuristics in between."""

    def __init__(self, tuner: Autotuner, target: Any, settings: Settings) -> None:
        if target.backend != "cuda":
            raise UnsupportedError(
                f"tunefleet compiles Triton only for NVIDIA's GPUs, and this one runs {target.backend}"
            )
        if tuner._do_bench is not None and not settings.ignore_do_bench:
            raise UnsupportedError(
                "it says how it is to be timed, with `do_bench`, `warmup`, `rep` or `use_cuda_graph`; "
                "to have tunefleet time it all the same, set `ignore_do_bench`, or give the runner --ignore-do-bench"
            )
        self.heuristics: list[Heuristics] = []
        function = tuner.fn
        while isinstance(function, Heuristics):
            self.heuristics.append(function)
            function = function.fn
        if not isinstance(function, JITFunction):
            raise UnsupportedError(f"there is a {type(function).__name__} between the autotuner and `triton.jit`")
        if function.pre_run_hooks:
            raise UnsupportedError("it has hooks from `add_pre_run_hook`")
        self.function = function
        # With a default for every parameter, it also binds a launch that has no configuration yet.
        parameters = function.signature.parameters.values()
        optional = [own.replace(default=None) if own.default is own.empty else own for own in parameters]
        backend = triton.compiler.make_backend(target)
        self.bind = create_function_from_signature(
            function.signature.replace(parameters=optional), function.params, backend
        )

    def call(self, named: Mapping[str, Any], config: triton.Config, bundle: Bundle) -> Call:
        """`named` has the launch's arguments by name. The configuration's hook may change their tensors."""
        values = {**named, **config.all_kwargs()}
        if config.pre_hook:
            config.pre_hook(dict(values))
        for layer in self.heuristics:
            for name, heuristic in layer.values.items():
                values[name] = heuristic(dict(values))
        bound, specialization, options = self.bind(**{name: values[name] for name in values.keys() - OF_THE_LAUNCH})
        signature = {}
        arguments = {}
        for (name, value), (kind, promise) in zip(bound.items(), specialization):
            if kind == "constexpr":
                signature[name] = bundle.constant(value)
            elif isinstance(kind, str):
                signature[name] = kind + (":16" if isinstance(promise, str) and "D" in promise else "")
                arguments[name] = value
            else:
                raise UnsupportedError(f"`{name}` is a tuple")
        if options.get("ir_override") or options.get("extern_libs"):
            raise UnsupportedError("it is compiled with files of this machine, from `ir_override` or `extern_libs`")
        if self.function.debug:
            options.setdefault("debug", True)
        grid = named["grid"](bound) if callable(named["grid"]) else named["grid"]
        x, y, z, *_ = [*map(int, grid), 1, 1]
        return Call(signature, arguments, {name: bundle.constant(value) for name, value in options.items()}, (x, y, z))
