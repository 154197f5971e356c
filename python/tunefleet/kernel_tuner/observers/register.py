"""The registers that a kernel uses."""

from __future__ import annotations

from typing import Any

from tunefleet._results import Trial


class RegisterObserver:
    """Records the registers of each thread as `num_regs`."""

    def results_of(self, trial: Trial) -> dict[str, Any]:
        return {"num_regs": trial.details.get("registers")}
