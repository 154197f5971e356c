"""Tunes, runs and verifies on this machine's devices."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunefleet._checker import serving
from tunefleet._errors import InputError
from tunefleet._jobs import FilePath, Input, Inputs, Options, follow, listed, metrics_by_key, request, require_winner
from tunefleet._problem import Problem
from tunefleet._results import Results, Trial, Verification, read_trial
from tunefleet._searching import SearcherFactory, StopCondition
from tunefleet._session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

MEASURING_OPTIONS = {"iterations", "timeout", "flush_l2", "energy", "default_is_reference", "devices"}


def tune(
    problems: Inputs,
    *,
    wisdom: FilePath | None = None,
    searcher: SearcherFactory | None = None,
    stop_when: StopCondition | None = None,
    state: FilePath | None = None,
    replay: Sequence[FilePath] = (),
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Results:
    """Finds the best configuration of each problem on each of this machine's devices.

    Args:
        problems: `Problem`s, or paths of problem files, captures or T1 files.
        wisdom: A folder to merge the winners into. Its records compete with them.
        searcher: Makes a `Searcher` from a `SearchSpace`, for each study.
        stop_when: Gets a study's trials so far, and returns whether its search should end.
        state: The folder of stored trials and binaries. By default it is in the user's state folder.
        replay: Recordings, which simulated devices answer from in the place of the real ones.
        progress: Whether to draw a progress bar. By default it is drawn on a terminal and in a notebook.

    Raises:
        NoWinnerError: No study has a winner.
        Interrupted: Ctrl-C was pressed.
    """
    session = Session(progress)
    return require_winner(tune_in(session, listed(problems), options, wisdom, searcher, stop_when, state, replay))


def tune_in(
    session: Session,
    inputs: Sequence[Input],
    options: Mapping[str, Any],
    wisdom: FilePath | None = None,
    searcher: SearcherFactory | None = None,
    stop_when: StopCondition | None = None,
    state: FilePath | None = None,
    replay: Sequence[FilePath] = (),
) -> Results:
    with ExitStack() as stack:
        folder = wisdom or stack.enter_context(tempfile.TemporaryDirectory(prefix="tunefleet-"))
        asked = request(inputs, stack.enter_context(with_checker(session, inputs, options)), searcher)
        tuning = session.call_to_end(lambda: session.native.prepare_tuning(asked, folder, state, list(replay)))
        stack.callback(tuning.close)
        state_folder = tuning.state_folder

        def write_report(job: int, path: Path) -> None:
            Session().native.write_report(job, state_folder, "{}", path)

        return follow(
            session, tuning.coordinator(), tuning.run, metrics_by_key(inputs), searcher, stop_when, write_report
        )


def run(
    problem: Input, config: Mapping[str, Any] | None = None, **options: Unpack[Options]
) -> tuple[Trial, dict[str, NDArray[Any]]]:
    """Builds, checks and times one configuration, in which parameters that are left out take their defaults.

    Returns its trial, and the arrays that it may have changed, by name. There are none if it did not run to its end.
    """
    import numpy as np

    refuse_others("run", options, MEASURING_OPTIONS | {"counters"})
    session = Session()
    assignments = ",".join(f"{name}={value}" for name, value in (config or {}).items())
    with (
        tempfile.TemporaryDirectory(prefix="tunefleet-") as folder,
        with_checker(session, [problem], options) as complete,
    ):
        asked = request([problem], complete)
        document = json.loads(session.call_to_end(lambda: session.native.run(asked, assignments, folder)))
        outputs = {path.stem: np.load(path) for path in sorted(Path(folder).glob("*.npy"))}
    if not isinstance(problem, Problem):
        return read_trial(document, {}), outputs
    for name in outputs.keys() & problem._arrays.keys():
        outputs[name] = problem._arrays[name].like(outputs[name])
    return read_trial(document, problem._metrics), outputs


def verify(problems: Inputs, *, progress: bool | None = None, **options: Unpack[Options]) -> list[Verification]:
    """Checks every configuration against the reference, or with `max_evals` a random sample. It stores nothing."""
    refuse_others("verify", options, MEASURING_OPTIONS | {"max_evals"})
    session = Session(progress)
    inputs = listed(problems)
    with with_checker(session, inputs, options) as complete:
        asked = request(inputs, complete)
        documents = json.loads(session.call_to_end(lambda: session.native.verify(asked)))
    verifications = []
    for own in documents:
        study = own["study"]
        failures = [read_trial(failure, {}) for failure in own["failures"]]
        verifications.append(
            Verification(study["key"], tuple(study["size"]), study["device"], own["passes"], own["checked"], failures)
        )
    return verifications


def refuse_others(function: str, options: Mapping[str, Any], known: set[str]) -> None:
    for name in options.keys() - known:
        raise InputError(f"`{function}` has no option `{name}`; it has {', '.join(sorted(known))}")


@contextmanager
def with_checker(session: Session, inputs: Sequence[Input], options: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Serves the problem's checker, if it has one, and gives the options with its socket."""
    checked = [own for own in inputs if isinstance(own, Problem) and own._checker]
    if not checked or not checked[0]._checker:
        yield options
        return
    if len(inputs) > 1:
        raise InputError("a problem with a checker in Python needs a call of its own")
    with serving(checked[0]._checker, checked[0]._judged_arrays(), session.native.stop) as socket:
        yield {**options, "checker_socket": socket}
