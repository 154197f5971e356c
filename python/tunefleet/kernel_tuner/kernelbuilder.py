"""A kernel as a Python function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tunefleet._errors import InputError
from tunefleet.kernel_tuner._interface import run_kernel


class PythonKernel:
    """Runs one configuration at each call, in another process. For quick launches, use `tunefleet.cupy.WisdomKernel`.

    `inputs` and `outputs` say for each argument whether a call passes it, and whether it returns it. By default all do.
    The other arguments are those of `run_kernel`.
    """

    def __init__(
        self,
        kernel_name: str,
        kernel_string: Any,
        problem_size: Any,
        arguments: Sequence[Any],
        params: Mapping[str, Any] | None = None,
        inputs: Sequence[bool] | None = None,
        outputs: Sequence[bool] | None = None,
        *,
        verbose: bool = True,
        results_file: object = None,
        **options: Any,
    ) -> None:
        if results_file is not None:
            raise InputError("`results_file` cannot be honoured; take `params` from a tunefleet.Wisdom")
        self._kernel = kernel_name, kernel_string, problem_size
        self._arguments = list(arguments)
        self._options = {"params": params or {}, "quiet": not verbose, **options}
        self._inputs = inputs or [True] * len(arguments)
        self._outputs = outputs or [True] * len(arguments)

    def run_kernel(self, args: Sequence[Any]) -> list[Any]:
        """Returns the outputs. CuPy's arrays are also changed in place, as they would be by a launch."""
        passed = [new if is_input else old for new, old, is_input in zip(args, self._arguments, self._inputs)]
        self._arguments = run_kernel(*self._kernel, passed, **self._options)
        for given, result in zip(args, self._arguments):
            if hasattr(given, "set"):
                given.set(result)
        return [
            own for own, is_output in zip(self._arguments, self._outputs) if is_output and isinstance(own, np.ndarray)
        ]

    def __call__(self, *args: Any) -> list[Any]:
        return self.run_kernel(args)
