import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tunefleet
from conftest import SCALE, X, scale
from tunefleet import Array, InputError

BEST = {"tile": 4, "unroll": 2}


def configs(results):
    return {tuple(trial.config.values()) for trial in results.studies[0].trials}


def test_the_winner_is_verified_and_goes_into_wisdom():
    results = tunefleet.tune(scale(), wisdom="w")
    assert (results.winner.config, results.winner.verified, results.studies[0].speedup) == (BEST, True, 3)
    assert results.trials.groupby("status").size().to_dict() == {"ok": 6, "wrong_output": 2}
    assert "<svg" in results.report() and "srcdoc" in results._repr_html_()
    wisdom = tunefleet.Wisdom("w")
    assert wisdom.choose("scale", results.studies[0].device, 100) == BEST
    assert wisdom.choose("other", "any", 100) is None


def test_functions_restrict_define_and_generate():
    problem = scale(
        source=lambda config: SCALE.replace("unroll", f"({config['unroll']} + SHIFT)"),
        defines={"SHIFT": lambda config: int(config["tile"] == 4)},
        restrictions=[lambda config: config["tile"] != 2 or config["unroll"] == 1, "tile < 8"],
    )
    results = tunefleet.tune(problem)
    assert configs(results) == {(1, 1), (1, 2), (2, 1), (4, 1), (4, 2)}
    assert results.winner.config == {"tile": 4, "unroll": 1}


def test_a_function_that_raises_leaves_its_configurations_out_with_a_warning():
    with pytest.warns(tunefleet.TunefleetWarning, match="ZeroDivisionError.* 1 combinations of tile"):
        problem = scale(defines={"UNUSED": lambda config: 1 // (config["tile"] - 4)})
    assert {tile for tile, _ in configs(tunefleet.tune(problem))} == {1, 2, 8}


def test_a_function_that_reads_too_much_is_refused_by_name():
    parameters = {name: range(100) for name in "abc"}
    with pytest.raises(InputError, match="a restriction reads a, b, c"):
        scale(parameters=parameters, restrictions=lambda config: sum(config.values()) > 0)


def test_a_reference_computes_the_outputs():
    results = tunefleet.tune(scale(Array(np.zeros_like(X)), reference=lambda y, x, n: {"y": 2 * x[:n]}))
    assert (results.winner.config, results.winner.verified) == (BEST, True)


def test_a_checker_judges_in_this_process_and_a_lax_one_verifies_nothing():
    output = Array(np.zeros_like(X), output=True)
    strict = tunefleet.tune(scale(output, checker=lambda outputs: np.allclose(outputs["y"], 2 * X)))
    assert (strict.winner.config, strict.winner.verified) == (BEST, True)
    assert not tunefleet.tune(scale(output, checker=lambda outputs: True)).winner.verified
    with pytest.raises(KeyError, match="z"):
        tunefleet.tune(scale(output, checker=lambda outputs: outputs["z"]))


def test_a_metric_that_is_a_function_can_be_the_objective_if_it_is_arithmetic():
    metrics = {"rate": lambda p: np.float64(10) / p["time"], "thrift": lambda p: p["rate"] / p["tile"] ** 2}
    winner = tunefleet.tune(scale(metrics=metrics), objective="thrift", maximize=True).winner
    assert (winner.config, winner.metrics["thrift"]) == ({"tile": 1, "unroll": 2}, 5)
    with pytest.raises(InputError, match="more than arithmetic"):
        tunefleet.tune(scale(metrics={"capped": lambda p: min(p["time"], 2)}), objective="capped")


def test_run_and_verify():
    trial, outputs = tunefleet.run(scale(), {"tile": 4})
    assert (trial.time_ms, outputs["y"].tolist()) == (2, (2 * X).tolist())
    [verification] = tunefleet.verify(scale())
    assert (verification.passes, verification.checked) == (False, 8)
    assert {failure.config["tile"] for failure in verification.failures} == {8}


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("layout", [OnlyDlpack, lambda x: x.astype(">f4"), lambda x: np.repeat(x, 2)[::2]])
def test_arrays_of_any_layout_reach_the_kernel(layout):
    arguments = {"y": Array(np.zeros_like(X), expect=2 * X), "x": layout(X), "n": np.int32(X.size)}
    assert tunefleet.run(scale(arguments=arguments))[0].verified


def test_numbers_and_column_major_arrays_keep_their_values():
    source = """
    #include <math.h>
    void f(double* out, float infinite, unsigned long long large) { out[1] = isinf(infinite); out[2] = large >> 62; }
    """
    out = Array(np.zeros((2, 2), order="F"), output=True)
    arguments = {"out": out, "infinite": np.float32("inf"), "large": np.uint64(3 << 62)}
    problem = tunefleet.Problem("f", source, language="c", size=1, parameters={"p": [1]}, arguments=arguments)
    assert tunefleet.run(problem)[1]["out"].tolist() == [[0, 3], [1, 0]]


def test_an_array_is_not_copied_in_this_process():
    large = np.ones(1 << 24, np.float32)
    tracemalloc.start()
    scale(arguments={"y": Array(large, expect=large)})
    assert tracemalloc.get_traced_memory()[1] < large.nbytes / 10
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tunefleet.tune("missing.toml"), "missing.toml"),
        (lambda: tunefleet.tune(scale(), max_eval=3), "unknown field `max_eval`"),
        (lambda: tunefleet.tune(scale(), strategy="best"), "unknown variant `best`"),
        (lambda: tunefleet.tune(scale(), time=float("nan")), "cannot be stored"),
        (lambda: tunefleet.tune(scale(restrictions="tiel > 1")), "unknown name `tiel`"),
        (lambda: tunefleet.tune(scale(blocks=3)), "blocks"),
        (lambda: tunefleet.run(scale(), {"tile": 3}), "tile"),
        (lambda: tunefleet.run(scale(), seed=3), "`run` has no option `seed`"),
        (lambda: scale(arguments={"n": 3}), "numpy.int32"),
        (lambda: scale(Array(X, expect=X[1:])), "its reference has 99"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_without_a_winner_the_error_has_the_trials():
    with pytest.raises(tunefleet.NoWinnerError, match="wrong") as raised:
        tunefleet.tune(scale(parameters={"tile": [8], "unroll": [1, 2]}))
    assert list(raised.value.results.trials.status) == ["wrong_output"] * 2


def test_counters_that_a_back_end_lacks_cost_only_a_warning():
    with pytest.warns(tunefleet.TunefleetWarning, match="counters are read only with CUDA"):
        results = tunefleet.tune(scale(), counters=["read=dram__bytes_read.sum"], profile=True)
    assert results.winner.config == {"tile": 4, "unroll": 2}
    with pytest.raises(InputError, match="is not a counter's name"):
        tunefleet.tune(scale(), counters=["dram_read_bytes"])


INTERRUPTED = """
import numpy, tunefleet
problem = tunefleet.Problem("f", "float f(void) { return p; }", language="c", size=1, parameters={"p": range(1, 9999)},
                            arguments={}, returns_time=True)
try:
    tunefleet.tune(problem, stop_when=lambda trials: print(flush=True), progress=True)
except tunefleet.Interrupted as interrupted:
    print(len(interrupted.results.trials))
"""


def test_ctrl_c_keeps_the_trials():
    Path("script.py").write_text(INTERRUPTED)
    script = subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    script.stdout.readline()
    script.send_signal(signal.SIGINT)
    printed, drawn = script.communicate(timeout=60)
    assert 0 < int(printed.split()[-1]) < 9998
    assert "trials" in drawn
