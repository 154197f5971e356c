"""Copies a launch's tensors, so that tuning never touches the caller's. Tensors that share memory go on sharing it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from tunefleet._errors import InputError
from tunefleet.triton._settings import UnsupportedError

# A storage of up to this size is copied whole, since a kernel may reach outside its tensor. Of a larger one, only the part
# that its tensors span is copied.
WHOLE_STORAGE_BYTES = 256 << 20
# A part starts at a multiple of this, so that its addresses are aligned as the original's are.
ALIGNMENT = 256
TYPE_NAMES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int64": "i64",
    "int32": "i32",
    "int16": "i16",
    "int8": "i8",
    "uint64": "u64",
    "uint32": "u32",
    "uint16": "u16",
    "uint8": "u8",
    "bool": "u8",
}


def tensor_in(value: Any) -> Any:
    """The tensor that an argument is or describes, or None."""
    tensor = value.base if isinstance(value, TensorDescriptor) else value
    return tensor if isinstance(tensor, torch.Tensor) else None


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """Its first byte in its storage, and the one after its last."""
    first = int(tensor.storage_offset())
    last = first + sum(max(side - 1, 0) * stride for side, stride in zip(tensor.shape, tensor.stride()))
    return first * tensor.element_size(), (last + 1) * tensor.element_size()


class Memory:
    """The bytes behind the tensors of one storage."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self.names = list(tensors)
        first = tensors[self.names[0]]
        if len({tensor.dtype for tensor in tensors.values()}) > 1:
            raise UnsupportedError(f"{' and '.join(self.names)} share memory, and have different types")
        self.type_name = TYPE_NAMES.get(str(first.dtype).removeprefix("torch."))
        storage = first.untyped_storage()
        if self.type_name is None or storage.data_ptr() % 16:
            raise UnsupportedError(f"`{self.names[0]}` has the type {first.dtype}, or memory that is not aligned")
        self.is_float = first.is_floating_point()
        self.element_bytes = first.element_size()
        start, stop = 0, storage.nbytes() // first.element_size() * first.element_size()
        if stop > WHOLE_STORAGE_BYTES:
            spans = [span(tensor) for tensor in tensors.values()]
            start = min(begin for begin, _ in spans) // ALIGNMENT * ALIGNMENT
            stop = max(end for _, end in spans)
        self._start = start
        self.contents = torch.empty(0, dtype=torch.uint8, device=first.device).set_(storage)[start:stop]

    def offset(self, tensor: torch.Tensor) -> int:
        """Where one of its tensors starts, in elements."""
        return int(tensor.storage_offset() - self._start // tensor.element_size())

    def view(self, tensor: torch.Tensor, contents: torch.Tensor) -> torch.Tensor:
        """One of its tensors, in a copy of its contents."""
        return contents.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), self.offset(tensor))


def memories_of(arguments: Mapping[str, Any]) -> list[Memory]:
    """An empty tensor has none."""
    by_storage: dict[int, dict[str, torch.Tensor]] = {}
    for name, value in arguments.items():
        tensor = tensor_in(value)
        if tensor is not None and tensor.untyped_storage().nbytes():
            by_storage.setdefault(tensor.untyped_storage().data_ptr(), {})[name] = tensor.detach()
    return [Memory(tensors) for tensors in by_storage.values()]


def copied(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with copies in the place of all tensors and descriptors."""
    copies = dict(arguments)
    for memory in memories_of(arguments):
        contents = memory.contents.clone()
        for name in memory.names:
            copies[name] = with_tensor(arguments[name], memory.view(tensor_in(arguments[name]), contents))
    return copies


def with_tensor(argument: Any, tensor: torch.Tensor) -> Any:
    if not isinstance(argument, TensorDescriptor):
        return tensor
    descriptor = copy.copy(argument)
    descriptor.base = tensor
    descriptor.block_shape = list(argument.block_shape)
    return descriptor


def write(contents: torch.Tensor, path: Path) -> None:
    contents.cpu().numpy().tofile(path)


def expected_contents(
    arguments: Mapping[str, Any], reference: Callable[..., Mapping[str, Any]]
) -> dict[str, torch.Tensor]:
    """What each memory with an output must hold after the launch, by the name of its first tensor."""
    outputs = reference(**copied(arguments))
    tensor_names = [name for name, value in arguments.items() if tensor_in(value) is not None]
    if not isinstance(outputs, Mapping) or not outputs or outputs.keys() - set(tensor_names):
        raise InputError(f"the reference must return a dict of outputs, by the names {', '.join(tensor_names)}")
    expected: dict[str, torch.Tensor] = {}
    for memory in memories_of(arguments):
        for name in outputs.keys() & set(memory.names):
            contents = expected.setdefault(memory.names[0], memory.contents.clone())
            memory.view(tensor_in(arguments[name]), contents).copy_(outputs[name])
    return expected
