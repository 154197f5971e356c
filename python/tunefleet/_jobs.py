"""What jobs on this machine and on a fleet have in common: their requests, and the collecting of their results."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Union

from tunefleet import _native
from tunefleet._errors import InputError, Interrupted, NoWinnerError
from tunefleet._problem import Problem
from tunefleet._results import Metrics, Results, read_study, trials_after
from tunefleet._searching import Driver, SearcherFactory, StopCondition
from tunefleet._session import Json, Session, encode, warn

FilePath = Union[str, "os.PathLike[str]"]
# A problem, or the path of a problem file, a capture or a T1 file.
Input = Union[Problem, FilePath]
Inputs = Union[Input, Iterable[Input]]

# A searcher that is silent for this many seconds is taken for dead.
DEFAULT_SEARCHER_TIMEOUT = 600


class Options(TypedDict, total=False):
    """How problems are searched and measured. Each means what the command line's option does. Times are in seconds."""

    strategy: str
    max_evals: int | None
    fraction: float | None
    time: float | None
    patience: int | None
    seed: int
    searcher_timeout: float
    iterations: int | None
    timeout: float
    flush_l2: bool
    energy: bool
    objective: str | None
    maximize: bool
    remeasure: bool
    sanitize: bool
    counters: Sequence[str]
    count_only_finalists: bool
    profile: bool
    priors: Sequence[FilePath]
    default_is_reference: bool
    devices: Sequence[str]


def listed(inputs: Inputs) -> list[Input]:
    return [inputs] if isinstance(inputs, (Problem, str, os.PathLike)) else list(inputs)


def request(inputs: Sequence[Input], options: Mapping[str, Any], searcher: SearcherFactory | None = None) -> str:
    if searcher and "strategy" in options:
        raise InputError("give only one of `searcher` and `strategy`")
    if searcher:
        options = {"searcher_timeout": DEFAULT_SEARCHER_TIMEOUT, **options}
    elif "searcher_timeout" in options:
        raise InputError("`searcher_timeout` needs a `searcher`")
    problems = [own._request(options.get("objective")) if isinstance(own, Problem) else {"file": own} for own in inputs]
    return encode({"problems": problems, "options": options})


def metrics_by_key(inputs: Sequence[Input]) -> dict[str, Metrics]:
    return {own.key: own._metrics for own in inputs if isinstance(own, Problem)}


def follow(
    session: Session,
    coordinator: _native.Coordinator,
    work: Callable[[], str],
    metrics: Mapping[str, Metrics],
    searcher: SearcherFactory | None,
    stop_when: StopCondition | None,
    write_report: Callable[[int, Path], None],
) -> Results:
    """Drives a job while `work` waits for its end, and collects its trials."""

    def metrics_of(study: Json) -> Metrics:
        return metrics.get(study["key"], {})

    driver = Driver(coordinator, metrics_of, searcher, stop_when)
    documents = json.loads(session.call(work, driver.step))
    driver.finish()
    studies = []
    for document in documents:
        trials = [trial for _, trial in trials_after(coordinator, document["id"], 0, metrics_of(document))]
        studies.append(read_study(document, trials, metrics_of(document)))
        if reason := document["why_counters_are_missing"]:
            warn(f"{document['key']} on {document['device']}: counters are missing: {reason}")
    results = Results(studies, lambda path: write_report(documents[0]["job"], path))
    if session.was_interrupted:
        raise Interrupted(results)
    return results


def require_winner(results: Results) -> Results:
    """Raises an error if no study has a winner, and else warns of those that have none."""
    reasons = [f"{study.key} on {study.device}: {study.error}" for study in results.studies if study.error]
    if not any(study.winner for study in results.studies):
        raise NoWinnerError("\n".join(reasons) or "the job has ended before any study did", results)
    for reason in reasons:
        warn(reason)
    return results
