"""Decides which configuration each launch of an autotuned kernel gets. Triton itself then compiles and launches it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver
from triton.runtime.errors import OutOfResources

from tunefleet._session import warn
from tunefleet.triton._launch import Kernel
from tunefleet.triton._settings import Settings, UnsupportedError

# `install` replaces this method, and kernels that tunefleet cannot tune go back to it.
TRITONS_RUN = Autotuner.run


class Dispatcher:
    """Takes the place of one autotuner's `run`."""

    def __init__(self, tuner: Autotuner, settings: Settings) -> None:
        self._tuner = tuner
        self._settings = settings
        # By the device's number. None if Triton's own tuner serves all launches there.
        self._kernels: dict[int, Kernel | None] = {}
        # By the device, the specialization and the key's values. None if Triton's own tuner serves such launches.
        self._configs: dict[tuple[Any, ...], triton.Config | None] = {}
        self._has_warned = False

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """A warm launch takes only this method and `_launch`, so both do as little as they can."""
        tuner = self._tuner
        if len(tuner.configs) == 1 or kwargs.get("warmup") or triton.knobs.runtime.interpret:
            return TRITONS_RUN(tuner, *args, **kwargs)
        device = driver.active.get_current_device()
        kernel = self._kernels[device] if device in self._kernels else self._prepare(device)
        if kernel is None:
            return TRITONS_RUN(tuner, *args, **kwargs)
        bound, specialization, _ = kernel.bind(*args, **kwargs)
        situation = (device, *specialization, *map(bound.get, tuner.keys))
        try:
            config = self._configs[situation]
        except KeyError:
            return self._first_launch(kernel, situation, args, kwargs)
        except TypeError:
            self._fall_back("one of its constants cannot be hashed")
            config = None
        return TRITONS_RUN(tuner, *args, **kwargs) if config is None else self._launch(config, args, kwargs)

    def _launch(self, config: triton.Config, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        tuner = self._tuner
        tuner.best_config = config
        of_config = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook({**dict(zip(tuner.arg_names, args)), **kwargs, **of_config})
        return tuner.fn.run(*args, **kwargs, **of_config)

    def _prepare(self, device: int) -> Kernel | None:
        self._kernels[device] = None
        try:
            self._kernels[device] = Kernel(self._tuner, driver.active.get_current_target(), self._settings)
        except UnsupportedError as error:
            self._fall_back(str(error))
        return self._kernels[device]

    def _first_launch(
        self, kernel: Kernel, situation: tuple[Any, ...], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        # This brings in PyTorch, which a module that only defines kernels should not have to wait for.
        from tunefleet.triton._choice import Choice

        if self._is_in_tritons_cache(args, kwargs):
            self._configs[situation] = None
            return TRITONS_RUN(self._tuner, *args, **kwargs)
        try:
            choice = Choice(self._tuner, kernel, self._settings, args, kwargs)
            preferred = choice.in_order_of_preference()
        except (UnsupportedError, OSError) as error:
            self._fall_back(str(error))
            self._configs[situation] = None
            return TRITONS_RUN(self._tuner, *args, **kwargs)
        # A configuration that was not tuned here may be too large for the device, which shows before it runs.
        for config in preferred:
            try:
                launched = self._launch(config, args, kwargs)
            except OutOfResources:
                if config is preferred[-1]:
                    raise
                continue
            if choice.is_final:
                self._configs[situation] = config
            return launched

    def _is_in_tritons_cache(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Some libraries ship their own winners, and put them into the autotuner's `cache` under Triton's key."""
        tuner = self._tuner
        given = {**dict(zip(tuner.arg_names, args)), **kwargs}
        named = {name: value for name, value in given.items() if name in tuner.arg_names}
        key_values = [named[name] for name in tuner.keys if name in named]
        types = [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
        return (*key_values, *types) in tuner.cache

    def _fall_back(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{self._tuner.base_fn.__name__} is left to Triton's own tuner: {reason}")
