"""Writes a launch as a problem: a problem file, the kernel's module, and a file for each memory of its tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from triton.tools.tensor_descriptor import TensorDescriptor

from tunefleet import _native
from tunefleet._errors import InputError
from tunefleet._session import Json, encode
from tunefleet.triton import _tensors
from tunefleet.triton._bundle import Bundle
from tunefleet.triton._columns import Columns
from tunefleet.triton._launch import Call
from tunefleet.triton._settings import Settings, UnsupportedError
from tunefleet.triton._space import Row

PROBLEM_FILE = "problem.toml"
# A row of a tensor map's box has at least this many bytes. The worker replaces the box by the compiler's.
SMALLEST_BOX_BYTES = 16


class Capture:
    """The files of one launch. Its tensors are written once, and its problem file for any list of configurations."""

    def __init__(self, folder: Path, arguments: Mapping[str, Any], settings: Settings) -> None:
        self.folder = folder
        self._arguments = arguments
        self._has_own_reference = settings.reference is not None
        self._memories = _tensors.memories_of(arguments)
        for name in set(settings.scratch) - {name for memory in self._memories for name in memory.names}:
            raise InputError(f"`scratch` names `{name}`, which is no tensor of this launch")
        expected = _tensors.expected_contents(arguments, settings.reference) if settings.reference else {}
        self._arrays: dict[str, Json] = {}
        for memory in self._memories:
            name = memory.names[0]
            _tensors.write(memory.contents, folder / f"{name}.bin")
            array: dict[str, Any] = {"type": memory.type_name, "file": f"{name}.bin"}
            if name in expected:
                _tensors.write(expected[name], folder / f"{name}.expected.bin")
                array["expect_file"] = f"{name}.expected.bin"
            if set(memory.names) & set(settings.scratch):
                array["scratch"] = True
            elif memory.is_float and (name in expected or not expected):
                tolerances = {"atol": settings.atol, "rtol": settings.rtol}
                array.update({setting: value for setting, value in tolerances.items() if value is not None})
            self._arrays[f"memory_of_{name}"] = array

    def shift_floats(self) -> None:
        """Rotates the contents of each memory of floats, by a number of elements that differs between them.

        PyTorch often hands out memory that still holds the result of an equal computation, and then a kernel that
        writes nothing would pass. After this, outputs no longer match inputs. Integers stay, since they may be indices.
        """
        of_floats = [memory for memory in self._memories if memory.is_float]
        for elements, memory in enumerate(of_floats, start=1):
            # It is rotated on the host, where it must go anyway, since the GPU may have no room for another copy.
            shifted = memory.contents.cpu().roll(elements * memory.element_bytes)
            _tensors.write(shifted, self.folder / f"{memory.names[0]}.bin")

    def write_problem(
        self, key: str, size: Sequence[int], bundle: Bundle, names: Sequence[str], calls: Mapping[Row, Call]
    ) -> Path:
        """The first of the configurations is the default, and computes the reference unless the user has one."""
        first = next(iter(calls.values()))
        if any(call.arguments.keys() != first.arguments.keys() for call in calls.values()):
            raise UnsupportedError("an argument is a constant in some of its configurations only")
        each = list(calls.values())
        columns = Columns(names, list(calls))
        passed = {name: self._argument(name, calls, columns) for name in first.arguments}
        option_names = sorted({name for call in calls.values() for name in call.options})
        kernel = {
            "name": bundle.kernel_name,
            "source": "kernel.py",
            "arguments": list(passed),
            "signature": [columns.text(name, [call.signature[name] for call in each]) for name in first.signature],
            "options": {
                name: columns.text(name, [call.options.get(name, "None") for call in each]) for name in option_names
            },
            "grid": [columns.expression([call.grid[axis] for call in each]) for axis in range(3)],
        }
        restriction = columns.listed()
        settings = {
            "key": key,
            "size": list(size),
            "restrictions": [] if restriction is True else [restriction],
            "constants": columns.tables.constants,
            "parameters": columns.tables.parameters,
            "arguments": {**self._arrays, **passed},
            "kernel": kernel,
        }
        if not self._has_own_reference:
            settings["reference"] = {"config": dict(zip(names, next(iter(calls))))}
        (self.folder / "kernel.py").write_text(bundle.text(), encoding="utf-8")
        (self.folder / PROBLEM_FILE).write_text(_native.to_toml(encode(settings)), encoding="utf-8")
        return self.folder / PROBLEM_FILE

    def _argument(self, name: str, calls: Mapping[Row, Call], columns: Columns) -> Json:
        first = next(iter(calls.values()))
        value = first.arguments[name]
        tensor = _tensors.tensor_in(value)
        if tensor is None:
            return self._number(name, calls, columns)
        if any(call.arguments[name] is not self._arguments.get(name) for call in calls.values()):
            raise UnsupportedError(f"a heuristic or a configuration makes the tensor `{name}`")
        memory = next((memory for memory in self._memories if name in memory.names), None)
        if memory is None:
            return {"null": True}
        array = f"memory_of_{memory.names[0]}"
        if not isinstance(value, TensorDescriptor):
            return {"view": array, "offset": memory.offset(tensor)}
        if value.padding != "zero":
            raise UnsupportedError(f"the descriptor `{name}` pads with NaN")
        return {
            "tensor_map": array,
            "offset": memory.offset(tensor),
            "shape": list(value.shape),
            "strides": list(value.strides[:-1]),
            "box": [1] * (len(value.shape) - 1) + [SMALLEST_BOX_BYTES // tensor.element_size()],
        }

    def _number(self, name: str, calls: Mapping[Row, Call], columns: Columns) -> Json:
        kinds = {call.signature[name].removesuffix(":16") for call in calls.values()}
        values = [call.arguments[name] for call in calls.values()]
        if len(kinds) > 1 or not all(isinstance(value, (int, float)) for value in values):
            raise UnsupportedError(
                f"`{name}` is a {type(values[0]).__name__}, or its type depends on the configuration"
            )
        kind = kinds.pop()
        type_name = "u8" if kind in ("u1", "i1") else kind.replace("fp", "f")
        # JSON has neither infinities nor integers of more than 63 bits, so those go as expressions.
        if not math.isfinite(values[0]) or abs(values[0]) >= 1 << 63:
            return {"type": type_name, "value": str(values[0])}
        return {"type": type_name, "value": columns.expression(values)}
