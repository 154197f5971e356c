import csv
import itertools
from pathlib import Path

import numpy as np
import pytest
import tunefleet
from conftest import X, scale


class Descent:
    """Tries the neighbours of the best configuration so far."""

    def __init__(self, space):
        self.parameters = space.parameters
        self.told = []
        self.asked = []

    def ask(self, count):
        ran = [trial for trial in self.told if trial.status == "ok"]
        if not ran:
            return []
        best = min(ran, key=lambda trial: trial.time_ms).config
        steps = itertools.product(self.parameters, [-1, 1])
        neighbours = [{**best, name: best[name] + step} for name, step in steps]
        new = [config for config in neighbours if config not in self.asked][:count]
        self.asked += new
        return new

    def tell(self, trial):
        self.told.append(trial)


class Dying(Descent):
    def tell(self, trial):
        super().tell(trial)
        if len(self.told) == 4:
            raise MemoryError


@pytest.fixture
def bowl():
    """A problem file and its recording, whose best is at a=5 and b=3."""
    Path("k.cu").write_text("__global__ void k() { int x = a + b; }")
    Path("k.toml").write_text(
        'size = 1\n[parameters]\na = "range(20)"\nb = "range(20)"\n[kernel]\nname = "k"\nsource = "k.cu"\nblock = 1'
    )
    with open("k.csv", "w", newline="") as file:
        times = [[a, b, 1 + abs(a - 5) + abs(b - 3)] for a in range(20) for b in range(20)]
        csv.writer(file).writerows([["a", "b", "time_ms"], *times])
    return "k.toml"


def test_a_searcher_drives_two_workers_through_a_coordinator(site, bowl):
    for name in ["one", "two"]:
        site.work("--replay", "G=k.csv", "--replay-delay", "20ms", "--state", name)
    searchers = []
    job = site.fleet.submit(bowl, searcher=lambda space: searchers.append(Descent(space)) or searchers[-1])
    [study] = job.wait().studies
    assert (study.winner.config, study.simulated) == ({"a": 5, "b": 3}, True)
    assert len(study.trials) < 60
    told = searchers[0].told
    assert all(any(trial.config == config for trial in told) for config in searchers[0].asked)
    assert "invalid" in {trial.status for trial in told}
    assert tunefleet.Wisdom(site.fleet).choose("k", "G", 1) == {"a": 5, "b": 3}


def test_another_searcher_takes_over_from_one_that_died(site, bowl):
    site.work("--replay", "G=k.csv")
    job = site.fleet.submit(bowl, searcher=Dying)
    with pytest.raises(MemoryError):
        job.wait()
    assert site.fleet.job(job.number, searcher=Descent).wait().winner.config == {"a": 5, "b": 3}


def test_a_job_whose_searcher_stays_away_ends_with_what_it_has(site, bowl):
    site.work("--replay", "G=k.csv")
    job = site.fleet.submit(bowl, searcher=Descent, searcher_timeout=0.5)
    assert site.fleet.job(job.number).wait().winner.config == {"a": 0, "b": 0}


def test_a_searcher_that_repeats_itself_is_stopped(bowl):
    class Stuck(Descent):
        def ask(self, count):
            return [{"a": 1, "b": 1}] * count

    with pytest.warns(tunefleet.TunefleetWarning, match="nothing new"):
        assert len(tunefleet.tune(bowl, replay=["k.csv"], searcher=Stuck).trials) == 2


def test_a_budget_holds_for_a_searcher_too(bowl):
    assert len(tunefleet.tune(bowl, replay=["k.csv"], searcher=Descent, max_evals=5).trials) == 5


def test_a_stop_condition_ends_any_strategy():
    problem = scale(parameters={"tile": [1, 2, 4], "unroll": range(2, 999)})
    results = tunefleet.tune(problem, strategy="random", stop_when=lambda trials: len(trials) >= 3)
    assert 3 <= len(results.trials) < 999 and results.winner.verified


def test_what_functions_give_travels_to_a_fleet_and_a_checker_does_not(site):
    site.work("--allow-host-code", "--device", "host-")
    problem = scale(restrictions=lambda config: config["tile"] != 4, metrics={"twice": lambda p: 2 * p["time"]})
    winner = site.fleet.submit(problem).wait().winner
    assert (winner.config, winner.verified, winner.metrics) == ({"tile": 1, "unroll": 2}, True, {"twice": 4})
    with pytest.raises(tunefleet.InputError, match="cannot go to a fleet"):
        site.fleet.submit(scale(tunefleet.Array(np.zeros_like(X), output=True), checker=bool))
