"""Carries out one call of `tune_kernel`."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tunefleet._errors import InputError, Interrupted, NoWinnerError
from tunefleet._fleet import Fleet
from tunefleet._jobs import require_winner
from tunefleet._local import tune_in
from tunefleet._problem import Problem
from tunefleet._results import Results, Study, Trial
from tunefleet._searching import SearcherFactory
from tunefleet._session import Session, warn
from tunefleet._tables import Config
from tunefleet.kernel_tuner import util
from tunefleet.kernel_tuner._arguments import Checking
from tunefleet.kernel_tuner._cache import Cache
from tunefleet.kernel_tuner._expressions import as_function, restriction
from tunefleet.kernel_tuner._kernel import Kernel
from tunefleet.kernel_tuner._measuring import OBJECTIVE_METRIC, Measuring, Result

BACKENDS = {"cuda": "cuda", "cuda-host": "cuda", "opencl": "opencl", "c++": "host", "fortran": "host"}


class Listed:
    """A searcher that proposes these configurations."""

    batch_size = 256

    def __init__(self, configs: Iterable[Mapping[str, Any]]) -> None:
        self._configs = iter(configs)

    def ask(self, count: int) -> list[Mapping[str, Any]]:
        return list(itertools.islice(self._configs, count))

    def tell(self, trial: Trial) -> None:
        """It learns nothing from results."""


def new_session(quiet: bool) -> Session:
    def on_warning(message: str) -> None:
        # Kernel Tuner has no default configuration, so nobody has chosen the one that tunefleet speaks of.
        if "the default configuration is not valid" not in message:
            warn(message)

    return Session(progress=False if quiet else None, on_warning=on_warning)


def local_devices(session: Session, kernel: Kernel) -> list[dict[str, str]]:
    """Those that run the kernel's language."""
    devices = json.loads(session.call_to_end(session.native.devices))
    return [device for device in devices if device["backend"] == BACKENDS[kernel.language]]


def select_devices(session: Session, kernel: Kernel, device: int, platform: int, parallel: int | None) -> list[str]:
    if platform:
        raise InputError("`platform` cannot be honoured; `device` counts the devices of all OpenCL platforms")
    if BACKENDS[kernel.language] == "host" or parallel is True:
        return []
    positions = range(device, device + (parallel or 1))
    if BACKENDS[kernel.language] == "cuda":
        return [str(position) for position in positions]
    devices = local_devices(session, kernel)
    if positions.stop > len(devices):
        raise InputError(f"`device`: this machine has {len(devices)} OpenCL devices")
    return [devices[position]["uuid"] for position in positions]


@dataclass
class Tuning:
    session: Session
    kernel: Kernel
    checking: Checking
    restrictions: Sequence[Any]
    measuring: Measuring
    options: dict[str, Any]
    cache: Cache | None
    is_simulated: bool
    fleet: Fleet | None

    def __post_init__(self) -> None:
        self._had_results = bool(self.cache and self.cache.results)
        self._ranks_afterwards = False
        self._is_exhaustive = self.options["strategy"] == "exhaustive"

    def run(self) -> tuple[list[Study], list[Result], Result]:
        """The studies, a result for each configuration, and the best of those."""
        metrics = self._metrics_for_objective()
        try:
            outcome = self._search(self._problem(0, metrics))
        except Interrupted as interrupted:
            self._results_of(interrupted.results.studies, {})
            raise
        results = self._results_of(outcome.studies, self._errors(outcome.studies))
        warn_of_wrong_outputs(outcome.studies)
        if all("__error__" in result for result in results):
            require_winner(outcome)
            raise NoWinnerError("every configuration has failed", outcome)
        winner = outcome.studies[0].winner
        # The finals decide, unless they have not seen the objective or all of the results.
        is_ranked_here = (
            self._ranks_afterwards or len(outcome.studies) > 1 or (self._had_results and not self.is_simulated)
        )
        if winner is None or is_ranked_here:
            best = util.get_best_config(results, self.measuring.objective, self.measuring.maximize)
        else:
            best = next(result for result in results if winner.config.items() <= result.items())
        return outcome.studies, results, best

    def _metrics_for_objective(self) -> dict[str, str]:
        if self.measuring.objective == "time" and not self.measuring.maximize:
            return {}
        try:
            expression = self.measuring.objective_expression(self.kernel.parameters)
        except InputError:
            if not self._is_exhaustive:
                raise
            self._ranks_afterwards = True
            return {}
        self.options.update(objective=OBJECTIVE_METRIC, maximize=self.measuring.maximize)
        return {OBJECTIVE_METRIC: expression}

    def _problem(self, observer: int, metrics: Mapping[str, str]) -> Problem:
        """A problem records one measure of the error, which is that of the accuracy observer at this position."""
        accuracy = self.measuring.accuracy[observer:]
        settings = {"accuracy": {"measure": accuracy[0].measure}} if accuracy else {}
        return self.kernel.problem(self.checking, self.restrictions, metrics=metrics, settings=settings)

    def _search(self, problem: Problem) -> Results:
        if self.cache and self.is_simulated:
            return tune_in(self.session, [problem], self.options, replay=[self.cache.path])
        if self.cache and self._had_results and self._is_exhaustive:
            cache = self.cache
            return self._measure(problem, self.options, lambda _: Listed(self._uncached(cache)))
        priors = [self.cache.path] if self.cache and self._had_results else []
        return self._measure(problem, {**self.options, "priors": priors}, None)

    def _measure(self, problem: Problem, options: Mapping[str, Any], searcher: SearcherFactory | None) -> Results:
        given: Any = {name: value for name, value in options.items() if not (searcher and name == "strategy")}
        if self.fleet is None:
            # A session serves one job.
            session, self.session = self.session, new_session(quiet=self.session.progress is False)
            return tune_in(session, [problem], given, searcher=searcher)
        try:
            return self.fleet.submit(problem, publish=False, searcher=searcher, **given).wait(
                progress=self.session.progress
            )
        except NoWinnerError as failed:
            return failed.results

    def _uncached(self, cache: Cache) -> Iterator[dict[str, Any]]:
        parameters = self.kernel.parameters
        for values in itertools.product(*parameters.values()):
            config = dict(zip(parameters, values))
            if cache.key_of(config) not in cache.results and self._is_in_space(config):
                yield config

    def _errors(self, studies: list[Study]) -> dict[tuple[Any, ...], dict[str, Any]]:
        """What each accuracy observer records, by device and configuration. Each after the first needs a launch more."""
        errors: dict[tuple[Any, ...], dict[str, Any]] = {}
        configs = [trial.config for study in studies for trial in study.trials if trial.status == "ok"]
        for position, observer in enumerate(self.measuring.accuracy if configs else []):
            if position > 0:
                options = {"iterations": 1, "devices": self.options["devices"], "timeout": self.options["timeout"]}
                studies = self._measure(self._problem(position, {}), options, lambda _: Listed(configs)).studies
            for study in studies:
                for trial in study.trials:
                    errors.setdefault((study.device, *trial.config.values()), {})[observer.key] = trial.details.get(
                        "output_error"
                    )
        return errors

    def _results_of(self, studies: list[Study], errors: Mapping[tuple[Any, ...], dict[str, Any]]) -> list[Result]:
        """It also brings the cache up to date."""
        results = []
        for study in studies:
            for trial in study.trials:
                stored = self.cache.results.get(self.cache.key_of(trial.config)) if self.cache else None
                # A failure is news, whatever the cache says.
                if stored is None or (trial.status != "ok" and not self.is_simulated):
                    stored = self.measuring.result_of(trial, errors.get((study.device, *trial.config.values()), {}))
                results.append({**stored, "device_name": study.device} if len(studies) > 1 else stored)
        if self.cache and not self.is_simulated and studies:
            if len(studies) > 1:
                warn(f"`cache`: {self.cache.path} is left as it is, since the results are of several kinds of devices")
            else:
                self.cache.add(studies[0].device, results)
                if self._is_exhaustive and self._had_results:
                    results = [result for result in self.cache.results.values() if self._is_in_space(result)]
        return [self.measuring.complete(result) for result in self._in_order(results)]

    def _is_in_space(self, result: Result) -> bool:
        config = {name: result[name] for name in self.kernel.parameters}
        is_listed = all(config[name] in values for name, values in self.kernel.parameters.items())
        return is_listed and all(test(config) for test in self._tests)

    @cached_property
    def _tests(self) -> list[Callable[[Config], Any]]:
        parameters = self.kernel.parameters
        return [as_function(restriction(given, parameters), parameters, "restrictions") for given in self.restrictions]

    def _in_order(self, results: list[Result]) -> list[Result]:
        """Brute force goes through the parameters' lists, of which the last changes fastest."""
        parameters = self.kernel.parameters.items()
        return (
            sorted(results, key=lambda result: [values.index(result[name]) for name, values in parameters])
            if self._is_exhaustive
            else results
        )


def warn_of_wrong_outputs(studies: list[Study]) -> None:
    wrong = [trial for study in studies for trial in study.trials if trial.status in ("wrong_output", "crashed")]
    if wrong:
        warn(
            f"{len(wrong)} configurations have crashed or computed wrongly, and cannot win; the first is {wrong[0].config}: {wrong[0].reason}"
        )
