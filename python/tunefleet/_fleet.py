"""Submits jobs to a coordinator, and waits for them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tunefleet._errors import InputError
from tunefleet._jobs import FilePath, Inputs, Options, follow, listed, metrics_by_key, request, require_winner
from tunefleet._problem import Problem
from tunefleet._results import Metrics, Results
from tunefleet._searching import SearcherFactory, StopCondition
from tunefleet._session import Session, encode, warn

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Fleet:
    """A coordinator, and one of its channels.

    What is left out comes from the command line's variables, such as `TUNEFLEET_SERVER`. Without a `token_file`, the
    token is in `TUNEFLEET_TOKEN`.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        channel: str | None = None,
        token_file: FilePath | None = None,
        ca_cert: FilePath | None = None,
        pinned_cert: FilePath | None = None,
    ) -> None:
        given = {
            "server": server,
            "channel": channel,
            "token_file": token_file,
            "ca_cert": ca_cert,
            "pinned_cert": pinned_cert,
        }
        self._address = encode(
            {name: value or os.environ.get(f"TUNEFLEET_{name.upper()}") or None for name, value in given.items()}
        )

    def submit(
        self,
        problems: Inputs,
        *,
        priority: int = 0,
        publish: bool = True,
        searcher: SearcherFactory | None = None,
        stop_when: StopCondition | None = None,
        **options: Unpack[Options],
    ) -> Job:
        """Starts a job, or joins an equal one that is still running. The options are those of `tune`.

        `devices` are words in the names of the device classes that take part. The searcher and the stop condition run
        in this process, during `Job.wait`.
        """
        inputs = listed(problems)
        for problem in inputs:
            if isinstance(problem, Problem) and problem._checker:
                raise InputError(
                    f"`{problem.key}` cannot go to a fleet, since its checker is a Python function that must see each "
                    "trial's outputs; give it a reference, or a checker in C"
                )
        session = Session()
        asked = request(inputs, options, searcher)
        coordinator = session.native.connect(self._address)
        number, warnings = session.call_to_end(lambda: coordinator.submit(asked, priority, publish))
        for warning in warnings:
            warn(warning)
        return Job(self, number, metrics_by_key(inputs), searcher, stop_when)

    def job(
        self, number: int, *, searcher: SearcherFactory | None = None, stop_when: StopCondition | None = None
    ) -> Job:
        """A job that was submitted before. A new searcher is first told of all its trials."""
        return Job(self, number, {}, searcher, stop_when)


class Job:
    """A job on a fleet. It goes on whatever becomes of this process."""

    def __init__(
        self,
        fleet: Fleet,
        number: int,
        metrics: Mapping[str, Metrics],
        searcher: SearcherFactory | None,
        stop_when: StopCondition | None,
    ) -> None:
        self.number = number
        self._address = fleet._address
        self._metrics = metrics
        self._searcher = searcher
        self._stop_when = stop_when

    def wait(self, *, progress: bool | None = None) -> Results:
        """Follows the job to its end, through outages of the coordinator. It raises what `tune` raises."""
        session = Session(progress)
        coordinator = session.native.connect(self._address)

        def write_report(job: int, path: Path) -> None:
            Session().native.write_report(job, None, self._address, path)

        def work() -> str:
            return coordinator.follow(self.number)

        return require_winner(
            follow(session, coordinator, work, self._metrics, self._searcher, self._stop_when, write_report)
        )

    def cancel(self) -> None:
        """Its trials stay, for later jobs to reuse."""
        Session().native.connect(self._address).cancel(self.number)
