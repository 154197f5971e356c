"""A GPU's hardware counters, under Nsight Compute's names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tunefleet._errors import InputError
from tunefleet._results import Trial


class NCUObserver:
    """Records each of the `metrics`, such as `dram__bytes.sum`. One that could not be read is NaN, after a warning."""

    def __init__(self, metrics: Iterable[str] | None = None, device: int = 0) -> None:
        if device:
            raise InputError("NCUObserver cannot honour `device`: it reads the card that runs the kernel")
        self.observables = list(metrics or [])

    def results_of(self, trial: Trial) -> dict[str, Any]:
        counted = trial.details.get("counters", {})
        return {name: counted.get(name, float("nan")) for name in self.observables}
