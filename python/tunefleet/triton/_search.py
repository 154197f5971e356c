"""Tunes a captured launch on this machine's GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tunefleet._errors import TuningError
from tunefleet._local import tune_in
from tunefleet._results import Study
from tunefleet._session import LOG, Session, warn
from tunefleet.triton._records import Record, StagedWisdom, Times
from tunefleet.triton._settings import Settings, UnsupportedError
from tunefleet.triton._space import Row, Space

# This many configurations are tried in turn as the reference, before a kernel is given up.
MAX_REFERENCES = 4
# Without a budget, a list up to this long is tried whole, as Triton would. A longer one is searched.
MAX_EXHAUSTIVE = 256


class LaunchFiles(NamedTuple):
    """What a search can do with a captured launch."""

    # Writes the problem file for these rows, of which the first becomes the reference.
    write_problem: Callable[[Sequence[Row]], Path]
    # Changes the tensors so that none holds its own result already.
    shift_floats: Callable[[], None]


def search(
    files: LaunchFiles,
    rows: Sequence[Row],
    space: Space,
    record: Record,
    uuid: str,
    settings: Settings,
) -> tuple[Row, Times]:
    """Returns the winner and the times of all.

    A reference can itself be wrong. So a result stands only if at least as many configurations agree with it as do not,
    and only such a result reaches the wisdom.
    """
    rows = list(rows)
    spent: list[Row] = []
    reason = ""
    for _ in range(1 if settings.reference else min(MAX_REFERENCES, len(rows))):
        problem = files.write_problem(rows)
        staged = StagedWisdom(record, problem.with_name(f"wisdom-{len(spent)}"))
        study, reason = run(problem, len(rows), staged.folder, uuid, settings)
        if is_unverified(study) and not settings.reference:
            files.shift_floats()
            staged = StagedWisdom(record, problem.with_name(f"wisdom-{len(spent)}-shifted"))
            study, reason = run(problem, len(rows), staged.folder, uuid, settings)
        statuses = {space.row_of_record(trial.config): trial.status for trial in (study.trials if study else [])}
        wrong = [row for row in rows if statuses.get(row) == "wrong_output"]
        right = [row for row in rows if statuses.get(row) == "ok"]
        winner = space.row_of_record(study.winner.config) if study and study.winner else None
        if study and winner and (settings.reference or len(right) >= len(wrong)):
            if not staged.publish():
                run(problem, len(rows), record.folder, uuid, settings)
            if wrong:
                warn(
                    f"{record.label}: {len(wrong)} configurations give wrong outputs, such as {dict(zip(space.names, wrong[0]))}"
                )
            if is_unverified(study):
                warn(f"{record.label}: the winner is not verified, since the launch leaves its outputs as they were")
            times = {space.row_of_record(trial.config): trial.time_ms for trial in study.trials}
            return winner, {row: times.get(row) for row in rows}
        if wrong:
            reason = "its configurations give different outputs; set `atol`, `rtol`, `scratch` or `reference`"
        spent.append(rows[0])
        untried = [row for row in wrong + rows if row not in spent]
        rows.sort(key=lambda row: row not in untried[:1])
    raise UnsupportedError(reason)


def is_unverified(study: Study | None) -> bool:
    """Whether it has a winner, and a kernel that does nothing would have passed too."""
    return bool(study and study.winner and not study.winner.verified and not study.simulated)


def run(problem: Path, count: int, wisdom: Path, uuid: str, settings: Settings) -> tuple[Study | None, str]:
    """The study, and why it has no winner."""
    # Triton times each launch on a cold cache too.
    options: dict[str, Any] = {
        "devices": [uuid],
        "flush_l2": True,
        "time": settings.time,
        "max_evals": settings.max_evals,
    }
    if settings.time is None and settings.max_evals is None and count <= MAX_EXHAUSTIVE:
        options["strategy"] = "exhaustive"
    session = Session(on_warning=LOG.info)
    try:
        study = tune_in(session, [problem], options, wisdom=wisdom).studies[0]
    except TuningError as error:
        return None, str(error)
    return study, study.error or ""
