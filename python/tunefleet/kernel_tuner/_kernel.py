"""A kernel as Kernel Tuner's arguments describe it, and the problem that it stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from tunefleet._errors import InputError
from tunefleet._problem import Problem, as_template
from tunefleet._tables import Config
from tunefleet.kernel_tuner import _arguments, _expressions, _source
from tunefleet.kernel_tuner._arguments import Checking

DEFAULT_BLOCK_NAMES = ["block_size_x", "block_size_y", "block_size_z"]
# The sides of a block for which there is no parameter.
DEFAULT_BLOCK = [256, 1, 1]


@dataclass(frozen=True)
class Kernel:
    """The fields are Kernel Tuner's arguments. `parameters` has a list of values for each."""

    kernel_name: str
    kernel_source: Any
    problem_size: Any
    arguments: Sequence[Any]
    parameters: Mapping[str, Sequence[Any]]
    grid_divisors: Sequence[Any]
    lang: str | None
    smem_args: Mapping[str, Any] | None
    cmem_args: Mapping[str, Any] | None
    texmem_args: Mapping[str, Any] | None
    compiler: str | None
    compiler_options: Sequence[str] | None
    defines: Mapping[str, Any] | None
    block_size_names: Sequence[str] | None

    @cached_property
    def source(self) -> _source.Source:
        return _source.read(self.kernel_source, {name: values[0] for name, values in self.parameters.items()})

    @cached_property
    def language(self) -> str:
        return _source.language_of(self.source, self.lang, self.compiler)

    def problem(self, checking: Checking, restrictions: Iterable[Any] = (), **further: Any) -> Problem:
        """`further` are more arguments for the `Problem`."""
        for name in ["smem_args", "cmem_args", "texmem_args"]:
            if getattr(self, name) and self.language != "cuda":
                raise InputError(f"`{name}` is only for CUDA kernels")
        for name in self.parameters:
            if name.startswith("nvml_"):
                raise InputError(f"the parameter `{name}` would change the card's settings, which tunefleet never does")
        name, template_arguments = _source.split_template(self.kernel_name)
        kernel = self._launch_settings(name)
        if template_arguments:
            kernel["template_args"] = [_expressions.with_values(text, self.parameters) for text in template_arguments]
        if self.compiler:
            kernel["compiler"] = as_template(self.compiler)
        arguments = {
            **_arguments.convert(self.arguments, checking),
            **_arguments.constants(self.cmem_args),
            **_arguments.textures(self.texmem_args),
        }
        return Problem(
            _source.in_fortran_module(name, self.source.text) if self.language == "fortran" else name,
            self._prepared_source(),
            key=name,
            language=self.language,
            size=self._fixed_size(),
            parameters={
                name: {"values": values, "macro": self._is_macro(name)} for name, values in self.parameters.items()
            },
            arguments=arguments,
            restrictions=[_expressions.restriction(given, self.parameters) for given in restrictions],
            checker=_arguments.checker_of(checking, len(self.arguments)),
            flags=self._flags(),
            defines=self._defines(),
            **kernel,
            **further,
        )

    def _fixed_size(self) -> list[int]:
        """An axis that depends on the parameters counts as 1. The grid does not depend on this."""
        axes = [] if callable(self.problem_size) else _expressions.axes_of(self.problem_size)
        return [int(axis) if isinstance(axis, Integral) else 1 for axis in axes] or [1]

    def _block(self) -> list[str | int]:
        given = list(self.block_size_names or [])
        names = given + DEFAULT_BLOCK_NAMES[len(given) :]
        return [name if name in self.parameters else default for name, default in zip(names, DEFAULT_BLOCK)]

    def _grid(self) -> list[Callable[[Config], int]]:
        divisors = [[side] if given is None else given for given, side in zip(self.grid_divisors, self._block())]
        return [_expressions.grid_side(self.problem_size, axis, divisors[axis], self.parameters) for axis in range(3)]

    def _launch_settings(self, name: str) -> dict[str, Any]:
        if self.language not in ("cuda", "opencl"):
            # A host function returns its own time, unless it returns nothing.
            return {
                "returns_time": not re.search(rf"(?i)\b(void|subroutine)\s+{re.escape(name)}\s*\(", self.source.text)
            }
        settings: dict[str, Any] = {"block": self._block(), "grid": self._grid()}
        for option, given in (self.smem_args or {}).items():
            if option != "size":
                raise InputError(f"`smem_args` has no option `{option}`")
            settings["shared_memory"] = _expressions.as_function(given, self.parameters, "smem_args")
        return settings

    def _unroll_factors(self) -> list[str]:
        return [name for name in self.parameters if name.startswith(_source.UNROLL_PREFIX) and self.defines is None]

    def _prepared_source(self) -> str | Callable[[Config], str]:
        def prepare(text: str) -> str:
            return _source.with_unroll_factors(text, self._unroll_factors(), self.language)

        generator = self.source.generator
        return (lambda config: prepare(generator(config))) if generator else prepare(self.source.text)

    def _is_macro(self, name: str) -> bool:
        """Configurations that differ only in a parameter that the code cannot see then share a binary."""
        if self.defines is not None or (self.language == "cuda" and name in self._unroll_factors()):
            return False
        may_see_any = self.source.generator or re.search(r"#\s*include|##", self.source.text)
        return bool(may_see_any or any(name in text for text in [self.source.text, *(self.compiler_options or [])]))

    def _defines(self) -> dict[str, Any]:
        defines: dict[str, Any] = {_source.unroll_macro(name): name for name in self._unroll_factors()}
        for name, given in (self.defines or {}).items():
            text = str(int(given) if isinstance(given, bool) else given)
            defines[name] = given if callable(given) else _expressions.with_values(text, self.parameters)
        if self.defines is None and self.language not in ("cuda", "opencl"):
            sides = zip(["grid_size_x", "grid_size_y", "grid_size_z"], self._grid())
            defines.update({name: side for name, side in sides if name in self.source.text})
        return defines

    def _flags(self) -> list[str]:
        flags = []
        for previous, flag in zip(["", *(self.compiler_options or [])], self.compiler_options or []):
            # Folders are named from the current one, and not from that of a problem file.
            if previous == "-I":
                flags.append(os.path.abspath(flag))
            else:
                flags.append(f"-I{os.path.abspath(flag[2:])}" if re.fullmatch(r"-I\S+", flag) else flag)
        if re.search(r'#\s*include\s*"', self.source.text):
            flags += [f"-I{folder}" for folder in self.source.folders]
        if self.language == "c++" and "<omp.h>" in self.source.text and "-fopenmp" not in flags:
            flags.append("-fopenmp")
        return [as_template(flag) for flag in flags]
