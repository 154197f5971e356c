"""Launches a kernel on CuPy's arrays, with the configuration that was tuned for the device and the size."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from tunefleet import _native
from tunefleet._errors import InputError
from tunefleet._jobs import FilePath, Input, request
from tunefleet._session import Session
from tunefleet._wisdom import Wisdom, three_axes

__all__ = ["WisdomKernel"]


@dataclass(frozen=True)
class Launch:
    config: dict[str, Any]
    function: Any
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_memory: int


class WisdomKernel:
    """A problem's CUDA kernel. It is compiled at the first launch at each size, by the compiler that tuned it.

    Where the wisdom has nothing that is valid, the default configuration runs.
    """

    def __init__(self, problem: Input, wisdom: Wisdom | FilePath) -> None:
        self._problem = problem
        self._wisdom = wisdom if isinstance(wisdom, Wisdom) else Wisdom(wisdom)
        self._session = Session()
        self._kernels: dict[int, _native.Kernel] = {}
        self._launches: dict[tuple[int, tuple[int, int, int]], Launch] = {}

    def __call__(self, *arguments: Any, size: int | Iterable[int]) -> None:
        """Queues a launch on the current device and stream. Numbers are NumPy's, of the types that the kernel takes."""
        for position, argument in enumerate(arguments):
            if isinstance(argument, (int, float)) and not isinstance(argument, np.generic):
                raise InputError(f"argument {position} needs a type, such as numpy.int32")
        launch = self._launch_at(size)
        launch.function(launch.grid, launch.block, arguments, shared_mem=launch.shared_memory)

    def config(self, size: int | Iterable[int]) -> dict[str, Any]:
        """The configuration that runs at this size on the current device."""
        return dict(self._launch_at(size).config)

    def _launch_at(self, size: int | Iterable[int]) -> Launch:
        place = cupy.cuda.runtime.getDevice(), three_axes(size)
        if place not in self._launches:
            self._launches[place] = self._build(*place)
        return self._launches[place]

    def _build(self, device: int, size: tuple[int, int, int]) -> Launch:
        session = self._session
        if device not in self._kernels:
            asked = request([self._problem], {})
            self._kernels[device] = session.call_to_end(lambda: session.native.open_kernel(asked, str(device)))
        image, text = session.call_to_end(lambda: self._kernels[device].build(self._wisdom._native, size))
        built = json.loads(text)
        geometry = built["geometry"]
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(image)
            file.flush()
            function = cupy.RawModule(path=file.name).get_function(built["symbol"])
            function.max_dynamic_shared_size_bytes = geometry["shared_memory"]
        return Launch(
            built["config"], function, tuple(geometry["grid"]), tuple(geometry["block"]), geometry["shared_memory"]
        )
