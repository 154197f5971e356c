"""What NVML tells of a card while a kernel runs on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tunefleet._errors import InputError
from tunefleet._results import Trial

SENSORS = {"temperature": "temperature_c", "core_freq": "core_mhz", "mem_freq": "memory_mhz"}
# The same two quantities as in `results_of`, for an objective.
EXPRESSIONS = {"nvml_energy": "energy", "nvml_power": "1000 * energy / time"}


class NVMLObserver:
    """Records `nvml_energy` in joules, `nvml_power` in watts, `temperature`, `core_freq` and `mem_freq`."""

    def __init__(self, observables: Iterable[str], **others: Any) -> None:
        self.observables = list(observables)
        for name in self.observables:
            if name not in SENSORS and name not in EXPRESSIONS:
                raise InputError(f"NVMLObserver cannot observe `{name}`; it has {', '.join([*EXPRESSIONS, *SENSORS])}")
        for name in (name for name, value in others.items() if value):
            raise InputError(
                f"NVMLObserver cannot honour `{name}`: it reads the card that runs the kernel, and sets nothing"
            )

    def results_of(self, trial: Trial) -> dict[str, Any]:
        energy = trial.details["energy_j"]
        known = {name: trial.details.get("sensors", {}).get(sensor) for name, sensor in SENSORS.items()}
        known.update(nvml_energy=energy, nvml_power=1000 * energy / trial.time_ms)
        return {name: known[name] for name in self.observables}
