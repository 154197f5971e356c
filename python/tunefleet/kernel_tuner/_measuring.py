"""What a call of `tune_kernel` records, and what it optimises."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import Any

from tunefleet._errors import InputError
from tunefleet._metrics import MetricFunction, trace
from tunefleet._results import Trial
from tunefleet.kernel_tuner import util
from tunefleet.kernel_tuner.accuracy import AccuracyObserver
from tunefleet.kernel_tuner.observers import NCUObserver, NVMLObserver, RegisterObserver, nvml

Result = dict[str, Any]
# The objectives whose direction goes without saying.
HIGHER_IS_BETTER = ["fitness", "GFLOP/s", "TFLOP/s", "GB/s", "TB/s", "GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J"]
LOWER_IS_BETTER = ["time", "energy", "cost", "loss"]
# The name of the problem's metric that stands for the objective.
OBJECTIVE_METRIC = "tunefleet_objective"
OBSERVERS = (NVMLObserver, NCUObserver, RegisterObserver, AccuracyObserver)


class Measuring:
    def __init__(
        self, observers: Iterable[Any] | None, metrics: Mapping[str, Any] | None, objective: Any, higher_is_better: Any
    ) -> None:
        made = [observer() if callable(observer) else observer for observer in observers or []]
        for observer in made:
            if not isinstance(observer, OBSERVERS):
                raise InputError(
                    f"`observers`: {type(observer).__name__} would have to run between launches, which happen in "
                    f"another process; tunefleet.kernel_tuner has {', '.join(kind.__name__ for kind in OBSERVERS)}"
                )
        self.accuracy = [observer for observer in made if isinstance(observer, AccuracyObserver)]
        self._observers = [observer for observer in made if observer not in self.accuracy]
        self.needs_energy = any(isinstance(observer, NVMLObserver) for observer in made)
        self.counters = [name for observer in made if isinstance(observer, NCUObserver) for name in observer.observables]
        self._metrics = {name: metric_function(metric) for name, metric in (metrics or {}).items()}
        self.objective = only(objective, "objective") or "time"
        self.maximize = only(higher_is_better, "objective_higher_is_better")
        if self.maximize is None:
            if self.objective not in HIGHER_IS_BETTER + LOWER_IS_BETTER:
                raise InputError(f"give `objective_higher_is_better` for the objective `{self.objective}`")
            self.maximize = self.objective in HIGHER_IS_BETTER
        observed = [name for observer in made for name in getattr(observer, "observables", ["num_regs"])]
        known = ["time", *observed, *(observer.key for observer in self.accuracy), *self._metrics]
        if self.objective not in known:
            raise InputError(f"`objective`: there is no `{self.objective}`; there are {', '.join(known)}")

    def objective_expression(self, parameters: Iterable[str]) -> str:
        """It fails if only this process can compute the objective."""
        metrics: dict[str, Any] = {"time": "time", **(nvml.EXPRESSIONS if self.needs_energy else {}), **self._metrics}
        if self.objective not in metrics:
            raise InputError(
                f"`objective`: a search cannot steer by `{self.objective}`; only brute_force can rank by it"
            )
        return trace(self.objective, metrics, parameters)

    def result_of(self, trial: Trial, errors: Mapping[str, Any]) -> Result:
        """`errors` has what the accuracy observers have found. Checks and the search are not timed apart."""
        result = dict(trial.config)
        if trial.status == "ok":
            result.update(time=statistics.fmean(trial.samples_ms), times=trial.samples_ms, **errors)
            for observer in self._observers:
                result.update(observer.results_of(trial))
        else:
            failure = util.CompilationFailedConfig if trial.status == "compile_error" else util.RuntimeFailedConfig
            result["__error__"] = failure()
        result.update(
            compile_time=trial.details.get("compile_ms", 0), verification_time=0, benchmark_time=sum(trial.samples_ms)
        )
        result["timestamp"] = str(datetime.now(timezone.utc))
        return result

    def complete(self, stored: Result) -> Result:
        """Adds the metrics to a new result, or to one from a cache."""
        result = {**stored, "strategy_time": 0.0, "framework_time": 0.0}
        for name, metric in self._metrics.items() if "__error__" not in result else []:
            result[name] = metric(result)
        return result


def only(given: Any, what: str) -> Any:
    if isinstance(given, (list, tuple)):
        if len(given) != 1:
            raise InputError(f"`{what}`: tunefleet optimises one objective at a time")
        return given[0]
    return given


def metric_function(metric: str | MetricFunction) -> MetricFunction:
    """Text is the user's own Python, as it is to Kernel Tuner."""
    if callable(metric):
        return metric
    code = compile(metric.strip(), "metrics", "eval")
    return lambda values: eval(code, {"math": math}, values)
