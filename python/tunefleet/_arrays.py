"""Turns arrays and numbers into a problem file's arguments."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunefleet._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# DLPack's number for the processor's own memory.
DLPACK_CPU = 1


class Array:
    """An array argument with more to say about it than its contents.

    `expect` is what it must hold after the launch. `settings` are those of a problem file's arguments, such as
    `output=True`, `atol=1e-3` or `memory="constant"`.
    """

    def __init__(self, data: Any, *, expect: Any = None, **settings: Any) -> None:
        self.data = data
        self.expect = expect
        self.settings = settings


def on_host(data: Any, name: str) -> NDArray[Any]:
    """A NumPy array that is contiguous in C's order or in Fortran's. It shares the memory of one that is so already."""
    import numpy as np

    if not isinstance(data, (np.ndarray, np.generic)):
        if not hasattr(data, "__dlpack__"):
            raise InputError(
                f"`{name}` is a {type(data).__name__}; pass an array, or a number with a type such as numpy.int32"
            )
        if hasattr(data, "detach"):
            data = data.detach().cpu()
        if data.__dlpack_device__()[0] != DLPACK_CPU and hasattr(data, "get"):
            data = data.get(order="A")
        data = np.from_dlpack(data) if data.__dlpack_device__()[0] == DLPACK_CPU else np.array(data)
    array = np.asarray(data)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array if array.flags.forc else np.ascontiguousarray(array)


def is_column_major(array: NDArray[Any]) -> bool:
    return array.flags.f_contiguous and not array.flags.c_contiguous


def type_name(dtype: Any, name: str) -> str:
    """The name of an element's type in a problem file. Records are passed as their bytes."""
    if dtype.kind in "iuf" and dtype.itemsize <= 8:
        return f"{dtype.kind}{8 * dtype.itemsize}"
    if dtype.name in ("complex64", "complex128", "bool"):
        return str(dtype.name)
    others = {"bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
    if dtype.name in others:
        return others[dtype.name]
    if dtype.names and not dtype.hasobject:
        return "byte"
    raise InputError(f"`{name}` has the type {dtype}, which no kernel can take")


def scalar_settings(value: Any, name: str) -> dict[str, Any]:
    def exact(number: Any) -> Any:
        # JSON has neither infinities nor integers of more than 63 bits, so those go as expressions.
        is_special = not math.isfinite(number) or (isinstance(number, int) and number >= 1 << 63)
        return str(number) if is_special else number

    if value.dtype.names:
        return {"fields": {field: scalar_settings(value[field], f"{name}.{field}") for field in value.dtype.names}}
    number = value.item()
    parts = [exact(number.real), exact(number.imag)] if isinstance(number, complex) else exact(number)
    return {"type": type_name(value.dtype, name), "value": parts}


class StoredArray:
    """An array in a file, with what it takes to make one like it from bytes."""

    def __init__(self, array: NDArray[Any], path: Path) -> None:
        self.dtype = array.dtype
        self.shape = array.shape
        self.order: Any = "F" if is_column_major(array) else "C"
        self.path = path
        self.write(array, path)

    def write(self, array: NDArray[Any], path: Path) -> None:
        """Writes an array of its shape as the kernel sees it. That copies nothing in memory unless the orders differ."""
        (array.T if self.order == "F" else array).tofile(path)

    def write_expected(self, expected: Any, name: str) -> Path:
        array = on_host(expected, f"the reference of {name}")
        if array.size != math.prod(self.shape):
            raise InputError(f"`{name}` has {math.prod(self.shape)} elements, and its reference has {array.size}")
        if array.dtype.kind in "fc" and self.dtype.kind in "iub":
            raise InputError(f"`{name}` has the type {self.dtype}, and its reference has {array.dtype}")
        path = self.path.with_suffix(".expected.bin")
        self.write(array.astype(self.dtype, copy=False).reshape(self.shape), path)
        return path

    def like(self, contents: Any) -> NDArray[Any]:
        import numpy as np

        flat = contents.reshape(-1).view(np.uint8) if isinstance(contents, np.ndarray) else contents
        return np.frombuffer(flat, self.dtype).reshape(self.shape, order=self.order)

    def read(self) -> NDArray[Any]:
        import numpy as np

        return self.like(np.fromfile(self.path, np.uint8))
