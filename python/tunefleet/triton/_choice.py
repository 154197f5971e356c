"""Finds the configuration for the first launch of its kind: from a record, or by tuning now."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.cache import triton_key

from tunefleet._session import LOG
from tunefleet.triton import _tensors
from tunefleet.triton._bundle import Bundle
from tunefleet.triton._capture import Capture
from tunefleet.triton._launch import Kernel
from tunefleet.triton._records import Record, Times
from tunefleet.triton._search import LaunchFiles, search
from tunefleet.triton._settings import Settings, UnsupportedError
from tunefleet.triton._space import Row, Space

# After the list of configurations has changed, this many of the best earlier ones meet the new ones.
EARLIER_CONTENDERS = 3


class EmptyGridError(Exception):
    """The launch runs nothing, so there is nothing to tune on."""


def current_gpu() -> tuple[str, str]:
    """Its name and its UUID."""
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    return properties.name, f"GPU-{properties.uuid}"


def is_recording_graph() -> bool:
    """While a CUDA graph is being recorded, no tensor can be read."""
    return bool(torch.cuda.is_current_stream_capturing())


class Choice:
    """One launch, with the configurations that its kernel's pruning leaves."""

    def __init__(
        self, tuner: Autotuner, kernel: Kernel, settings: Settings, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._tuner = tuner
        self._kernel = kernel
        self._settings = settings
        self._named = {**dict(zip(tuner.arg_names, args)), **kwargs}
        self._bundle = Bundle(kernel.function)
        tuner.nargs = dict(zip(tuner.arg_names, args))
        try:
            pruned = tuner.prune_configs(dict(kwargs))
        finally:
            tuner.nargs = None
        self._space = Space([*tuner.configs, *pruned], self._bundle)
        self._configs = {self._space.row(config): config for config in pruned}

        bound, specialization, _ = kernel.bind(*args, **kwargs)
        types = [
            self._bundle.constant(value) if kind == "constexpr" else f"{kind} {value}" for kind, value in specialization
        ]
        key_values = [bound.get(name) for name in tuner.keys]
        if any(_tensors.tensor_in(value) is not None for value in key_values):
            raise UnsupportedError("its `key` names a tensor")
        device, self._uuid = current_gpu()
        name = kernel.function.__name__
        self._record = Record.of_launch(settings.wisdom, name, self._bundle.text(), types, key_values, device)
        # Whether later launches of this kind should get the same answer.
        self.is_final = True

    def in_order_of_preference(self) -> list[triton.Config]:
        """The configuration to launch, and then those to try if the device refuses it."""
        row, is_tuned = self._record.look_up(self._space)
        if len(self._configs) > 1 and not self._is_settled(row, is_tuned) and self._settings.mode != "choose":
            try:
                if is_recording_graph():
                    self.is_final = False
                elif self._settings.mode == "capture":
                    self._capture_for_fleet()
                else:
                    row = self._tune()
            except EmptyGridError:
                self.is_final = False
        return sorted(self._configs.values(), key=lambda config: self._space.row(config) != row)

    def _is_settled(self, row: Row | None, is_tuned: bool) -> bool:
        """Whether the record stands. It does not if it has left the list, or if the list has grown since it was tuned here."""
        earlier = self._record.earlier_times(self._space)
        has_grown = bool(earlier) and any(listed not in earlier for listed in self._configs)
        return is_tuned and row in self._configs and not has_grown

    def _tune(self) -> Row | None:
        with self._record.sole_tuner():
            # Another process may have tuned it while this one waited.
            row, is_tuned = self._record.look_up(self._space)
            if self._is_settled(row, is_tuned):
                return row
            earlier = self._record.earlier_times(self._space)
            rows = self._contenders(earlier)
            # Before Triton compiles the winner it hashes its whole installation, which can be done meanwhile.
            threading.Thread(target=triton_key, daemon=True).start()
            with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
                files = self._capture(Path(folder), rows)
                winner, times = search(files, rows, self._space, self._record, self._uuid, self._settings)
            self._record.keep_times(self._space, {**earlier, **times})
            return winner

    def _contenders(self, earlier: Times) -> list[Row]:
        measured = {row: time for row, time in earlier.items() if time is not None and row in self._configs}
        if not measured:
            return list(self._configs)
        best = sorted(measured, key=measured.__getitem__)[:EARLIER_CONTENDERS]
        return best + [row for row in self._configs if row not in earlier]

    def _capture_for_fleet(self) -> None:
        """The folder appears whole or not at all, whichever process gets there first."""
        target = self._settings.captures / self._record.label
        if target.exists():
            return
        self._settings.captures.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=self._settings.captures))
        try:
            whole = unfinished / target.name
            whole.mkdir()
            self._capture(whole, list(self._configs)).write_problem(list(self._configs))
            whole.rename(target)
            LOG.info("captured %s", target)
        except OSError:
            if not target.exists():
                raise
        finally:
            shutil.rmtree(unfinished)

    def _capture(self, folder: Path, rows: Sequence[Row]) -> LaunchFiles:
        """Writes the tensors, and returns the means to write a problem file for these rows."""
        tuner = self._tuner
        try:
            named = self._copies()
            calls = {row: self._kernel.call(named, self._configs[row], self._bundle) for row in rows}
            if not all(calls[rows[0]].grid):
                raise EmptyGridError
            with_config = {**named, **self._configs[rows[0]].all_kwargs()}
            if tuner.user_defined_pre_hook:
                tuner.pre_hook(with_config)
            else:
                for name in tuner.reset_to_zero:
                    if named[name] is not None:
                        named[name].zero_()
            capture = Capture(folder, {name: named[name] for name in tuner.arg_names if name in named}, self._settings)
            if tuner.user_defined_post_hook:
                tuner.post_hook(with_config, exception=None)
        except torch.OutOfMemoryError as error:
            raise UnsupportedError("there is no room on the GPU for a copy of its tensors") from error

        def write_problem(ordered: Sequence[Row]) -> Path:
            in_order = {row: calls[row] for row in ordered}
            return capture.write_problem(self._record.key, self._record.size, self._bundle, self._space.names, in_order)

        return LaunchFiles(write_problem, capture.shift_floats)

    def _copies(self) -> dict[str, Any]:
        """The arguments, with copies of the tensors if any hook could change them."""
        tuner = self._tuner
        has_hooks = (
            tuner.user_defined_pre_hook
            or tuner.user_defined_post_hook
            or any(own.pre_hook for own in self._configs.values())
        )
        return _tensors.copied(self._named) if has_hooks or tuner.reset_to_zero else self._named
