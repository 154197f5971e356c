import json
from pathlib import Path

import numpy as np
import pytest
import tunefleet
from conftest import SCALE, X
from tunefleet import kernel_tuner
from tunefleet.kernel_tuner import file_utils, util
from tunefleet.kernel_tuner._kernel import Kernel
from tunefleet.kernel_tuner.accuracy import AccuracyObserver, TunablePrecision

KEYS = {
    "time",
    "times",
    "compile_time",
    "verification_time",
    "benchmark_time",
    "timestamp",
    "strategy_time",
    "framework_time",
}
ARGUMENTS = [np.zeros_like(X), X, np.int32(X.size)]


def tune(parameters=None, source=SCALE, **options):
    parameters = parameters or {"tile": [1, 2, 4], "unroll": [1, 2]}
    return kernel_tuner.tune_kernel("scale", source, X.size, ARGUMENTS, parameters, **{"quiet": True, **options})


def configs(results):
    return [(result["tile"], result["unroll"]) for result in results]


def test_results_have_kernel_tuners_keys_and_order(capsys):
    metrics = {"rate": lambda p: 6 / p["time"], "twice": "2 * rate"}
    results, environment = tune(
        restrictions=["tile >= unroll"], answer=[2 * X, None, None], metrics=metrics, quiet=False
    )
    assert configs(results) == [(1, 1), (2, 1), (2, 2), (4, 1), (4, 2)]
    assert results[0].keys() == KEYS | {"tile", "unroll", "rate", "twice"}
    assert (results[0]["times"], results[0]["twice"]) == ([3] * 7, 4)
    assert environment["best_config"] is results[-1] is util.get_best_config(results, "time")
    assert "tile=4, unroll=2, time=1.000ms" in capsys.readouterr().out
    json.dumps([results, environment])


@pytest.mark.parametrize(
    "restriction", ["tile > unroll", lambda p: p["tile"] > p["unroll"], lambda unroll, tile: tile > unroll]
)
def test_every_form_of_a_restriction_gives_the_same_space(restriction):
    assert configs(tune(restrictions=restriction)[0]) == [(2, 1), (4, 1), (4, 2)]


@pytest.mark.parametrize("verify", [None, lambda answer, result, atol: np.allclose(answer[0], result[0], atol=atol)])
def test_a_wrong_configuration_is_reported_and_cannot_win(verify):
    with pytest.warns(tunefleet.TunefleetWarning, match="computed wrongly"):
        results, environment = tune({"tile": [4, 8], "unroll": [2]}, answer=[2 * X, None, None], verify=verify)
    assert isinstance(results[1]["__error__"], util.RuntimeFailedConfig)
    assert environment["best_config"]["tile"] == 4


@pytest.mark.parametrize("metric", [lambda p: p["time"] * p["tile"] ** 2, lambda p: np.log(p["time"] * p["tile"] ** 2)])
def test_any_metric_can_be_the_objective_of_brute_force(metric):
    _, environment = tune(metrics={"cost": metric}, objective="cost")
    assert configs([environment["best_config"]]) == [(1, 2)]


def test_a_cache_is_resumed_and_simulated():
    first, _ = tune({"tile": [1, 2], "unroll": [1, 2]}, cache="c")
    resumed, _ = tune(cache="c")
    assert [result["timestamp"] for result in resumed[:4]] == [result["timestamp"] for result in first]
    assert len(json.loads(Path("c.json").read_text())["cache"]) == len(resumed) == 6
    simulated, environment = tune(
        cache="c", simulation_mode=True, strategy="random_sample", strategy_options={"max_fevals": 4}
    )
    assert environment["simulated"] and len(simulated) == 4 and all(result in resumed for result in simulated)
    with pytest.raises(tunefleet.InputError, match="tune_params_keys"):
        tune({"tile": [1], "unroll": [1], "other": [1]}, cache="c")


def test_a_strategy_that_is_lacking_says_what_runs():
    with pytest.warns(tunefleet.TunefleetWarning, match="`bayes_opt` runs in its place"):
        results, _ = tune(strategy=kernel_tuner.strategies.minimize, strategy_options={"max_fevals": 3})
    assert len(results) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"lang": "HIP"},
        {"observers": [object()]},
        {"objectives": {}},
        {"strategy_options": {"popsize": 9}},
        {"platform": 1},
        {"smem_args": {"size": 4}},
        {"simulation_mode": True},
        {"answer": [X]},
    ],
)
def test_what_cannot_be_honoured_is_named(options):
    with pytest.raises(tunefleet.InputError, match=f"`{next(iter(options))}`"):
        tune(**options)


def test_run_kernel_takes_files_defines_and_includes():
    Path("factor.h").write_text("#define FACTOR (OFFSET + 1)")
    Path("k.c").write_text('#include "factor.h"\nvoid f(float* y, const float* x, int n) { y[1] = FACTOR * x[1]; }')
    y, x, n = kernel_tuner.run_kernel("f", "k.c", 1, ARGUMENTS, {"p": 3}, defines={"OFFSET": "2 * p"})
    assert (y[:3].tolist(), x.tolist(), n) == ([0, 14, 0], X.tolist(), 100)


@pytest.mark.parametrize(
    ("size", "divisors", "grid"),
    [
        (1000, [None] * 3, [32, 1, 1]),
        ((1000, 9), [["block_size_x / tile"], ["tile", "tile"], None], [63, 3, 1]),
        (("tile * 5", 7), [[], lambda p: p["tile"], None], [10, 4, 1]),
        (lambda p: (64, p["tile"], 3), [None] * 3, [2, 2, 3]),
    ],
)
def test_the_grid_follows_kernel_tuners_rules(size, divisors, grid):
    kernel = Kernel("k", "__global__ void k() {}", size, [], {"block_size_x": [32], "tile": [2]}, divisors, *[None] * 8)
    assert kernel.problem(kernel_tuner._arguments.Checking())._settings["kernel"]["grid"] == grid


def test_one_more_argument_sends_the_call_to_a_fleet(site):
    site.work("--allow-host-code", "--device", "host-")
    results, environment = tune(answer=[2 * X, None, None], fleet=site.fleet)
    assert (len(results), configs([environment["best_config"]])) == (6, [(4, 2)])


def test_a_stored_output_file_can_be_replayed():
    results, _ = tune()
    file_utils.store_output_file("scale.t4", results, ["tile", "unroll"])
    file_utils.store_metadata_file("machine")
    assert tunefleet.tune([], replay=["scale.t4.json"]).winner.config == {"tile": 4, "unroll": 2}
    assert json.loads(Path("machine.json").read_text())["metadata"]["hardware"]["hardware_description"]


def test_each_accuracy_observer_records_its_own_error():
    source = "void third(real* y, const real* x, int n) { for (int i = 0; i < n; i++) y[i] = x[i] / 3; }"
    exact = X.astype(np.float64)
    arguments = [TunablePrecision("real", np.zeros_like(exact)), TunablePrecision("real", exact), np.int32(X.size)]
    observers = [AccuracyObserver("RMSE", "rmse"), AccuracyObserver("max", "worst")]
    [single, double], _ = kernel_tuner.tune_kernel(
        "third",
        source,
        X.size,
        arguments,
        {"real": ["float", "double"]},
        answer=[exact / 3, None, None],
        observers=observers,
    )
    errors = np.abs(X / np.float32(3) - exact / 3)
    assert [single["rmse"], single["worst"]] == pytest.approx([np.sqrt(np.mean(errors**2)), errors.max()])
    assert double["rmse"] == double["worst"] == 0
