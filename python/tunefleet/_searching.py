"""Drives studies with searchers and stop conditions of the user's own."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tunefleet import _native
from tunefleet._errors import InputError
from tunefleet._results import Metrics, Trial, trials_after
from tunefleet._session import Json, encode, warn

# How many configurations a searcher has under way, unless it has an attribute `batch_size`.
DEFAULT_BATCH_SIZE = 8
# A searcher that proposes nothing new this often in a row has seen all that it can find.
MAX_REPEATS = 1000
# While a study has nothing new, it is asked this often, in seconds.
QUIET_INTERVAL = 0.05


@dataclass(frozen=True)
class SearchSpace:
    """What a searcher is to search: one problem on one class of devices."""

    key: str
    size: tuple[int, ...]
    device: str
    parameters: dict[str, list[Any]]


class Searcher(Protocol):
    """Proposes configurations, and is told of their trials."""

    def ask(self, count: int) -> Iterable[Mapping[str, Any]]:
        """Up to `count` configurations. The search ends when it gives none, and none is under way."""

    def tell(self, trial: Trial) -> None:
        """It is called once for each proposal, and also for trials that it did not ask for, such as the default's."""


SearcherFactory = Callable[[SearchSpace], Searcher]
StopCondition = Callable[[Sequence[Trial]], bool]


class StudyDriver:
    """Follows one study's trials, and ends its search when the searcher or the stop condition says so."""

    def __init__(
        self,
        coordinator: _native.Coordinator,
        study: Json,
        metrics: Metrics,
        make_searcher: SearcherFactory | None,
        stop_when: StopCondition | None,
    ) -> None:
        self._coordinator = coordinator
        self._study = study["id"]
        self._metrics = metrics
        self._stop_when = stop_when
        self._parameters = {own["name"]: own["values"] for own in json.loads(coordinator.parameters(self._study))}
        space = SearchSpace(study["key"], tuple(study["size"]), study["device"], self._parameters)
        self._searcher = make_searcher and make_searcher(space)
        self._trials: list[Trial] = []
        self._known: dict[tuple[Any, ...], Trial] = {}
        # Each configuration that is under way, with how often it was proposed.
        self._pending: dict[tuple[Any, ...], int] = {}
        self._last_number = 0
        self._repeats = 0
        self._next_look = 0.0
        self._is_over = False

    def step(self) -> None:
        if self._is_over or time.monotonic() < self._next_look:
            return
        # Whether it is idle is asked first, so that no trial that came before is missed.
        state = self._propose([]) if self._searcher else {}
        has_news = self._take_trials()
        if has_news and self._stop_when and self._stop_when(self._trials):
            self._stop()
        elif self._searcher and not state["is_over"]:
            if state["is_idle"]:
                for values in list(self._pending):
                    self._tell(Trial(dict(zip(self._parameters, values)), "skipped"))
            self._ask(self._searcher, state["is_idle"])
        if not has_news:
            self._next_look = time.monotonic() + QUIET_INTERVAL

    def finish(self) -> None:
        """Tells the searcher of the last trials."""
        self._take_trials()

    def _take_trials(self) -> bool:
        known = len(self._trials)
        for number, trial in trials_after(self._coordinator, self._study, self._last_number, self._metrics):
            self._last_number = number
            self._trials.append(trial)
            self._tell(trial)
        return len(self._trials) > known

    def _tell(self, trial: Trial) -> None:
        values = tuple(trial.config.values())
        self._known[values] = trial
        if self._searcher:
            for _ in range(self._pending.pop(values, 1)):
                self._searcher.tell(trial)

    def _ask(self, searcher: Searcher, is_idle: bool) -> None:
        """What needs no device is answered at once, and the searcher is asked again."""
        batch_size = getattr(searcher, "batch_size", DEFAULT_BATCH_SIZE)
        while (room := batch_size - sum(self._pending.values())) > 0 and self._repeats < MAX_REPEATS:
            proposals = [self._values_of(config) for config in searcher.ask(room)]
            if not proposals:
                break
            self._repeats += len(proposals)
            new = [
                values
                for values in dict.fromkeys(proposals)
                if values not in self._known and values not in self._pending
            ]
            for values in proposals:
                self._pending[values] = self._pending.get(values, 0) + 1
            for values, refusal in zip(new, self._propose(new)["refusals"] if new else []):
                if refusal:
                    self._tell(Trial(dict(zip(self._parameters, values)), "invalid", reason=refusal))
                else:
                    self._repeats = 0
            for values in [values for values in self._pending if values in self._known]:
                self._tell(self._known[values])
        if is_idle and self._trials and not self._pending:
            if self._repeats >= MAX_REPEATS:
                warn(f"the searcher has proposed nothing new and valid in {MAX_REPEATS} tries, so its search ends")
            self._stop()

    def _values_of(self, config: Mapping[str, Any]) -> tuple[Any, ...]:
        if not isinstance(config, Mapping) or config.keys() != self._parameters.keys():
            raise InputError(
                f"the searcher has proposed {config!r}, where a dict of {', '.join(self._parameters)} is needed"
            )
        return tuple(config[name] for name in self._parameters)

    def _propose(self, configs: list[tuple[Any, ...]]) -> Json:
        return json.loads(self._coordinator.propose(self._study, encode(configs)))

    def _stop(self) -> None:
        self._is_over = True
        self._coordinator.stop_search(self._study)


class Driver:
    """Gives each study of a job a driver, once it appears."""

    def __init__(
        self,
        coordinator: _native.Coordinator,
        metrics_of: Callable[[Json], Metrics],
        make_searcher: SearcherFactory | None,
        stop_when: StopCondition | None,
    ) -> None:
        self._start: Callable[[Json], StudyDriver] = lambda study: StudyDriver(
            coordinator, study, metrics_of(study), make_searcher, stop_when
        )
        self._is_needed = bool(make_searcher or stop_when)
        self._drivers: dict[int, StudyDriver] = {}

    def step(self, studies: list[Json]) -> None:
        for study in studies if self._is_needed else []:
            if study["id"] not in self._drivers:
                self._drivers[study["id"]] = self._start(study)
            self._drivers[study["id"]].step()

    def finish(self) -> None:
        for driver in self._drivers.values():
            driver.finish()
