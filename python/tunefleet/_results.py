"""What tuning has found."""

from __future__ import annotations

import html
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunefleet import _native
from tunefleet._errors import InputError
from tunefleet._metrics import MetricFunction
from tunefleet._session import Json

if TYPE_CHECKING:
    import pandas as pd

Metrics = Mapping[str, "str | MetricFunction"]


@dataclass(frozen=True)
class Trial:
    """What happened to one configuration.

    Attributes:
        status: `ok`, `compile_error`, `launch_error`, `crashed`, `timeout` or `wrong_output`. A searcher may also be
            told `invalid`, or `skipped` if no machine could build it.
        time_ms: The median time of a launch, if it ran.
        verified: Whether every output matched a reference that an idle kernel would not have matched.
        details: What else was recorded, such as `registers`, `energy_j`, `output_error` or `counters`.
    """

    config: dict[str, Any]
    status: str
    time_ms: float | None = None
    verified: bool = False
    reason: str | None = None
    samples_ms: list[float] = field(default_factory=list, repr=False)
    metrics: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict, repr=False)


def read_trial(document: Json, metrics: Metrics) -> Trial:
    """It also computes the metrics that are functions."""
    details = dict(document)
    known = ["config", "status", "time_ms", "verified", "reason", "samples_ms", "metrics"]
    trial = Trial(**{name: details.pop(name) for name in known if name in details}, details=details)
    if trial.status == "ok":
        values = {**trial.config, "time": trial.time_ms, **trial.metrics}
        if "energy_j" in details:
            values["energy"] = details["energy_j"]
        for name, metric in metrics.items():
            if callable(metric):
                trial.metrics[name] = values[name] = metric(values)
    return trial


def trials_after(
    coordinator: _native.Coordinator, study: int, number: int, metrics: Metrics
) -> Iterator[tuple[int, Trial]]:
    """The study's trials after the one with this number, each with its own."""
    while page := json.loads(coordinator.trials(study, number)):
        for number, document in page:  # noqa: PLR1704
            yield number, read_trial(document, metrics)


@dataclass(frozen=True)
class Study:
    """One problem on one class of devices.

    Attributes:
        simulated: Whether its times come from a recording.
        configurations: How many valid ones the space has.
        winner: As it was measured in the finals. None if `error` says why there is none, or if it was interrupted.
        speedup: Of the winner over the default configuration, if that ran.
        trials: In the order in which they were measured.
        profile: With the option `profile`: the `verdict` that says what bounds the winner, and the figures of the
            `winner` and of the `default`.
    """

    key: str
    size: tuple[int, ...]
    device: str
    simulated: bool
    configurations: int
    winner: Trial | None
    speedup: float | None
    error: str | None
    trials: list[Trial] = field(repr=False)
    profile: dict[str, Any] | None = field(default=None, repr=False)


def read_study(document: Json, trials: list[Trial], metrics: Metrics) -> Study:
    winner = document["winner"] and read_trial(document["winner"], metrics)
    default_ms = (document["default"] or {}).get("time_ms")
    # What has failed in the finals has failed, however well it was screened.
    failures = [read_trial(finalist, metrics) for finalist in document["finalists"] if finalist["status"] != "ok"]
    return Study(
        key=document["key"],
        size=tuple(document["size"]),
        device=document["device"],
        simulated=document["simulated"],
        configurations=int(document["configurations"]),
        winner=winner,
        speedup=default_ms / winner.time_ms if default_ms and winner and winner.time_ms else None,
        error=document["error"],
        trials=[next((failure for failure in failures if failure.config == trial.config), trial) for trial in trials],
        profile=document["profile"],
    )


class Results:
    """The studies of a job. In a notebook it shows as the job's report, with the charts of each study."""

    def __init__(self, studies: Sequence[Study], write_report: Callable[[Path], None]) -> None:
        self.studies = list(studies)
        self._write_report = write_report

    @property
    def winner(self) -> Trial:
        """The winner of the only study."""
        if len(self.studies) != 1:
            raise InputError(f"there are {len(self.studies)} studies, and each has its own winner; look in `studies`")
        if self.studies[0].winner is None:
            raise InputError(f"there is no winner: {self.studies[0].error or 'the study has not ended'}")
        return self.studies[0].winner

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial. A parameter or a metric that is named like a fixed column gets a prefix."""
        import pandas as pd

        rows = []
        for study in self.studies:
            place = {"key": study.key, "size": study.size, "device": study.device, "simulated": study.simulated}
            for trial in study.trials:
                outcome = {
                    "status": trial.status,
                    "time_ms": trial.time_ms,
                    "verified": trial.verified,
                    "reason": trial.reason,
                }
                fixed = {**place, **outcome, **trial.details}
                config = {f"parameter.{name}" if name in fixed else name: value for name, value in trial.config.items()}
                metrics = {f"metric.{name}" if name in fixed else name: value for name, value in trial.metrics.items()}
                rows.append({**place, **config, **outcome, **metrics, **trial.details})
        return pd.DataFrame(rows)

    def report(self) -> str:
        """The job as one HTML page."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            self._write_report(path)
            return path.read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" width="100%" height="700" srcdoc="{html.escape(self.report())}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"Results({self.studies})"


@dataclass(frozen=True)
class Verification:
    """The check of one problem on one class of devices.

    Attributes:
        passes: Whether the check could have failed, and no configuration was wrong.
        checked: How many configurations were tried.
        failures: Those that failed. One that the device refuses to launch is listed, but does not count as wrong.
    """

    key: str
    size: tuple[int, ...]
    device: str
    passes: bool
    checked: int
    failures: list[Trial]
