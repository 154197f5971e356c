"""A problem that is put together in Python."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from tunefleet._arrays import Array, StoredArray, on_host, scalar_settings, type_name
from tunefleet._checker import Checker
from tunefleet._errors import InputError
from tunefleet._metrics import MetricFunction, trace
from tunefleet._session import Json
from tunefleet._tables import Config, Tables

# A number, an expression as in a problem file, or a function of the configuration.
Setting = Union[int, str, Callable[[Config], Any]]
Axes = Union[Setting, Sequence[Setting]]
Generator = Callable[[Config], str]

EXTENSIONS = {"cuda": "cu", "cuda-host": "cu", "opencl": "cl", "c": "c", "c++": "cpp", "fortran": "F90"}
# The preprocessor passes over all of a generator's texts for each configuration, which takes a tenth of a second here.
MAX_GENERATED_BYTES = 16 << 20
VARIANT_MACRO = "TUNEFLEET_VARIANT"


class Problem:
    """What to tune: a kernel, its arguments and its parameters.

    It takes a snapshot of its arrays and calls its functions at once, except for `checker` and `metrics`. So it can go
    to a fleet like a problem file, unless it has a checker. docs/problems.md explains the settings.

    Args:
        name: The kernel's function.
        source: Its text, a `Path`, or a function that makes the text from a configuration.
        size: One to three numbers, or a dict that names them for expressions.
        parameters: Each one's values, of which the first is the default.
        arguments: In the kernel's order: arrays of NumPy, CuPy or PyTorch, NumPy's numbers, `Array`s, or dicts with a
            problem file's settings.
        language: `cuda`, `opencl`, `c`, `c++`, `fortran` or `cuda-host`. By default, that of a path, or CUDA.
        restrictions: Expressions or functions that must all be true.
        reference: Gets the arguments by name, and returns what the outputs must hold, by name.
        checker: Gets the arrays with `output=True` by name, and returns whether they are right.
        metrics: Expressions, or functions of a dict with the parameters, `time`, `energy` and earlier metrics.
        key: Names the wisdom file. By default it is `name`.
        headers: The texts of files that the source includes, by their names.
        settings: Further settings of the top of a problem file.
        kernel: The settings of a problem file's `[kernel]`. `block`, `grid`, `grid_divisors`, `shared_memory`, `cluster`,
            `carveout`, `template_args` and the values of `defines` may be functions of a configuration.
    """

    def __init__(
        self,
        name: str,
        source: str | os.PathLike[str] | Generator,
        *,
        size: int | Sequence[int] | Mapping[str, int],
        parameters: Mapping[str, Iterable[Any]],
        arguments: Mapping[str, Any],
        language: str | None = None,
        restrictions: Setting | Iterable[Setting] = (),
        reference: Callable[..., Mapping[str, Any]] | None = None,
        checker: Checker | None = None,
        metrics: Mapping[str, str | MetricFunction] | None = None,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        **kernel: Any,
    ) -> None:
        self.key = key or name
        self._checker = checker
        self._metrics = dict(metrics or {})
        self._texts = dict(headers or {})
        self._arrays: dict[str, StoredArray] = {}
        self._folder = Path(tempfile.mkdtemp(prefix="tunefleet-"))
        weakref.finalize(self, remove_folder, self._folder, os.getpid())

        declared = {name: declare(name, values) for name, values in parameters.items()}
        tables = Tables({name: own["values"] for name, own in declared.items()})
        self._settings: dict[str, Json] = {
            "size": size,
            "parameters": declared,
            "kernel": {"name": name, **kernel_settings(kernel, tables)},
            "arguments": {name: self._argument(name, given) for name, given in arguments.items()},
        }
        self._add_source(source, language, tables)
        if reference:
            self._add_reference(reference, arguments)
        if checker and not self._judged_arrays():
            raise InputError(
                "a checker judges the arrays that are given as Array(data, output=True), and there is none"
            )
        listed = [restrictions] if isinstance(restrictions, (str, int)) or callable(restrictions) else restrictions
        tests = [tables.expression(test, "a restriction", bool) if callable(test) else test for test in listed]
        self._settings["restrictions"] = [test for test in tests if test is not True] + tables.restrictions

        further = dict(settings or {})
        self._settings["constants"] = {**further.pop("constants", {}), **tables.constants}
        for setting in further.keys() & {*self._settings, "metrics", "key"}:
            raise InputError(f"`{setting}` is an argument of its own, and cannot be among the settings")
        self._settings.update(further)

    def _argument(self, name: str, given: Any) -> Json:
        import numpy as np

        if isinstance(given, Mapping):
            return dict(given)
        if isinstance(given, np.generic):
            return scalar_settings(given, name)
        argument = given if isinstance(given, Array) else Array(given)
        array = on_host(argument.data, name)
        stored = self._arrays[name] = StoredArray(array, self._folder / f"{len(self._arrays)}.bin")
        settings = {"type": type_name(array.dtype, name), "file": as_template(stored.path), **argument.settings}
        if argument.expect is not None:
            settings["expect_file"] = as_template(stored.write_expected(argument.expect, name))
        return settings

    def _add_source(self, source: str | os.PathLike[str] | Generator, language: str | None, tables: Tables) -> None:
        kernel = self._settings["kernel"]
        if language:
            kernel["language"] = language
        if isinstance(source, os.PathLike):
            kernel["source"] = os.path.abspath(source)
            return
        if callable(source):
            source, kernel.setdefault("defines", {})[VARIANT_MACRO] = generate(source, tables)
        kernel["source"] = f"kernel.{EXTENSIONS.get(language or 'cuda', 'txt')}"
        self._texts[kernel["source"]] = source

    def _add_reference(self, reference: Callable[..., Mapping[str, Any]], arguments: Mapping[str, Any]) -> None:
        """The function gets copies, so it may compute in place."""
        inputs = {
            name: self._arrays[name].read() if name in self._arrays else given for name, given in arguments.items()
        }
        outputs = reference(**inputs)
        if not isinstance(outputs, Mapping) or not outputs or outputs.keys() - self._arrays.keys():
            raise InputError(f"the reference must return a dict of outputs, by the names {', '.join(self._arrays)}")
        for name, expected in outputs.items():
            settings = self._settings["arguments"][name]
            if "expect_file" in settings:
                raise InputError(f"`{name}` has an `expect`, and the reference computes it too")
            settings["expect_file"] = as_template(self._arrays[name].write_expected(expected, name))

    def _judged_arrays(self) -> dict[str, StoredArray]:
        """The outputs that have no reference, in the order of the arguments."""
        judged = {}
        for name, settings in self._settings["arguments"].items():
            if settings.get("output") and not settings.keys() & {"expect", "expect_file"}:
                if name not in self._arrays or "{" in settings["type"]:
                    raise InputError(f"a checker can judge `{name}` only if it is given as an array of one type")
                judged[name] = self._arrays[name]
        return judged

    def _request(self, objective: str | None) -> Json:
        metrics = {name: metric for name, metric in self._metrics.items() if isinstance(metric, str)}
        if objective is not None and callable(self._metrics.get(objective)):
            names = [*self._settings["parameters"], *self._settings.get("counters", {})]
            metrics[objective] = trace(objective, self._metrics, names)
        return {"memory": {"key": self.key, "settings": {**self._settings, "metrics": metrics}, "texts": self._texts}}


def remove_folder(folder: Path, owner: int) -> None:
    """A forked process must not remove its parent's files."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def as_template(text: str | Path) -> str:
    """In a flag or a file's name, braces enclose an expression unless they are doubled."""
    return str(text).replace("{", "{{").replace("}", "}}")


def declare(name: str, values: Any) -> dict[str, Any]:
    """A parameter's table. It may be given as one, to set its `default`, `group` or `macro`."""
    table = dict(values) if isinstance(values, Mapping) else {"values": values}
    if isinstance(table.get("values"), str) or not isinstance(table.get("values"), Iterable):
        raise InputError(f"the parameter `{name}` needs a list of values")
    table["values"] = [value.item() if hasattr(value, "item") else value for value in table["values"]]
    if not table["values"]:
        raise InputError(f"the parameter `{name}` has no values")
    return table


def kernel_settings(kernel: Mapping[str, Any], tables: Tables) -> dict[str, Json]:
    def setting(what: str, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: setting(f"the macro `{name}`", value) for name, value in given.items()}
        if isinstance(given, (list, tuple)):
            return [setting(what, item) for item in given]
        return tables.expression(given, what) if callable(given) else given

    def axes(what: str, function: Callable[[Config], Any]) -> list[Any]:
        def padded(config: Config) -> list[Any]:
            sides = function(config)
            sides = list(sides) if isinstance(sides, Iterable) else [sides]
            if not 1 <= len(sides) <= 3:
                raise InputError(f"{what} has one to three sides")
            return sides + [1] * (3 - len(sides))

        def side(axis: int) -> Callable[[Config], Any]:
            return lambda config: padded(config)[axis]

        return [tables.expression(side(axis), what) for axis in range(3)]

    settings = {}
    for name, given in kernel.items():
        has_axes = name in ("block", "grid", "grid_divisors", "cluster")
        if name in ("flags", "compiler", "files", "generator", "architecture") and callable(given):
            raise InputError(f"`{name}` cannot be a function; write a parameter in braces, as in '-O{{level}}'")
        settings[name] = axes(f"`{name}`", given) if has_axes and callable(given) else setting(f"`{name}`", given)
    return settings


def generate(generator: Generator, tables: Tables) -> tuple[str, Any]:
    """One source with all of the generator's texts, and the value of the macro that picks a configuration's."""
    numbers: dict[str, int] = {}
    total_bytes = 0

    def number_of_text(config: Config) -> int:
        nonlocal total_bytes
        text = generator(config)
        if not isinstance(text, str):
            raise InputError(f"the generator must return the source as text, and returns a {type(text).__name__}")
        if text not in numbers and total_bytes <= MAX_GENERATED_BYTES:
            total_bytes += len(text)
            numbers[text] = len(numbers)
        return numbers.get(text, 0)

    variant = tables.expression(number_of_text, "the generator")
    if total_bytes > MAX_GENERATED_BYTES:
        raise InputError(
            f"the generator's texts have more than {MAX_GENERATED_BYTES >> 20} MiB together; leave some parameters to "
            "macros, or make it a command, as a problem file's `generator`"
        )
    return "".join(
        f"#if {VARIANT_MACRO} == {number}\n#line 1\n{text}\n#endif\n" for text, number in numbers.items()
    ), variant
