"""All of `tunefleet.triton` that needs no GPU. Triton's compiler and PyTorch are real. The device is simulated: it answers
from a table of times, and the last step of a launch is only noted."""

import json
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import tunefleet
from conftest import COMMAND

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import tunefleet.triton
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_kernels import accumulate, copy_tiles
from tunefleet.triton import _choice, _search

N = 1000


class SimulatedGpu:
    """The time of a configuration is its distance from a BLOCK of 256. `failures` has statuses by BLOCK, for each BLOCK
    that may be the reference."""

    def __init__(self):
        self.launches = []
        self.searches = []
        self.failures = {}

    def get_current_device(self):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        return lambda call, quantiles: [1.0] * 3

    def tune_in(self, session, inputs, options, wisdom):
        import tomllib

        settings = tomllib.loads(inputs[0].read_text())
        blocks = settings["parameters"]["BLOCK"]
        self.searches.append(blocks)
        failures = self.failures.get(blocks[0], {})
        rows = [
            f"{block},1,3,4,{failures.get(block, 'ok')},{'' if block in failures else 1 + abs(block - 256)}"
            for block in blocks
        ]
        recording = inputs[0].with_name("times.csv")
        recording.write_text("\n".join(["BLOCK,num_ctas,num_stages,num_warps,status,time_ms", *rows]))
        return tunefleet._local.tune_in(session, inputs, {"remeasure": True}, wisdom, replay=[recording])


@pytest.fixture
def gpu(monkeypatch):
    simulated = SimulatedGpu()
    monkeypatch.setattr(driver, "_active", simulated)
    monkeypatch.setattr(_choice, "current_gpu", lambda: ("Replay", "GPU-0"))
    monkeypatch.setattr(_choice, "is_recording_graph", lambda: False)
    monkeypatch.setattr(_search, "tune_in", simulated.tune_in)
    monkeypatch.setattr(triton.JITFunction, "run", lambda _, *args, **kwargs: simulated.launches.append(kwargs))
    monkeypatch.setattr(Autotuner, "run", Autotuner.run)
    return simulated


def configs(*blocks):
    return [triton.Config({"BLOCK": block}) for block in blocks]


def tuned(listed, autotune=tunefleet.triton.autotune, **arguments):
    with_heuristic = triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})(accumulate)
    return autotune(listed, key=["n"], **arguments)(with_heuristic)


def launch(kernel, n=N, dtype=torch.float32, kind="tanh"):
    """The output and the input are interleaved in one storage. Returns it."""
    both = torch.arange(2 * n + 4, dtype=dtype)
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](both[4 : 4 + n], both[1::2], None, n, 2, 0.5, KIND=kind)
    return both


def command(*words):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def compile_capture(architectures="sm_90"):
    (problem,) = Path("captures").glob("*/problem.toml")
    checked = command("check", problem, "--json", "--compile-all", "--architecture", architectures)
    assert "warning" not in checked.stderr
    return problem, json.loads(checked.stdout)


def test_a_capture_compiles_without_the_application_and_leaves_its_tensors_alone(gpu):
    both = launch(tuned(configs(8, 128), mode="capture", reset_to_zero=["out"]))
    assert both.tolist() == list(range(2 * N + 4))
    assert [(own["BLOCK"], own["EVEN"]) for own in gpu.launches] == [(8, True)]

    problem, checked = compile_capture()
    assert [(own["configurations"], own["compiles"], own["has_reference"]) for own in checked] == [(2, True, True)]
    assert "torch" not in problem.with_name("kernel.py").read_text()
    assert '"*fp32:16", "*fp32", "None", "i32", "i32", "fp32", "\'tanh\'", "{BLOCK}"' in problem.read_text()
    stored = np.fromfile(problem.with_name("out.bin"), np.float32)
    assert stored.tolist() == [0, 1, 2, 3, *[0] * N, *range(N + 4, 2 * N + 4)]


def test_tensor_descriptors_get_their_blocks_from_each_configurations_hook(gpu):
    def set_blocks(named):
        named["source"].block_shape = named["target"].block_shape = [named["ROWS"], 64]

    listed = [triton.Config({"ROWS": rows}, pre_hook=set_blocks) for rows in (16, 32)]
    kernel = tunefleet.triton.autotune(listed, key=[], mode="capture")(copy_tiles)
    source, target = (TensorDescriptor.from_tensor(torch.zeros(128, 64, dtype=torch.float16), [1, 1]) for _ in range(2))
    kernel[lambda meta: (128 // meta["ROWS"],)](source, target)
    assert source.block_shape == [16, 64]
    problem, checked = compile_capture("sm_80,sm_90")
    assert [own["compiles"] for own in checked] == [True, True]
    assert "tensordesc<fp16[32, 64]>" in problem.read_text()


def test_a_reference_of_the_users_becomes_the_expected_contents(gpu):
    launch(tuned(configs(8, 16), mode="capture", atol=0.5, reference=lambda out, **_: {"out": torch.full_like(out, 7)}))
    (expected,) = Path("captures").glob("*/out.expected.bin")
    assert np.fromfile(expected, np.float32)[3 : N + 5].tolist() == [3, *[7] * N, N + 4]
    assert json.loads(command("check", expected.with_name("problem.toml"), "--json", "--no-compile").stdout)[0][
        "has_reference"
    ]


def test_a_record_serves_later_launches_and_other_processes_until_the_specialization_changes(gpu):
    kernel = tuned(configs(64, 256, 1024))
    launch(kernel)
    launch(kernel)
    launch(tuned(configs(64, 256, 1024)))
    assert (len(gpu.searches), [own["BLOCK"] for own in gpu.launches]) == (1, [256] * 3)
    assert kernel.best_config.kwargs == {"BLOCK": 256}
    for change in ({"n": 1024}, {"dtype": torch.float64}, {"kind": "exp"}):
        launch(kernel, **change)
    assert len(gpu.searches) == 4


def test_an_edited_list_keeps_the_trials_of_the_other_configurations(gpu):
    launch(tuned(configs(16, 32, 64, 128, 1024)))
    launch(tuned(configs(32, 64, 128, 1024)))
    launch(tuned(configs(16, 32, 64, 128, 256, 1024)))
    launch(tuned(configs(16, 1024)))
    assert gpu.searches[1:] == [[128, 64, 32, 256], [16, 1024]]
    assert [own["BLOCK"] for own in gpu.launches] == [128, 128, 256, 16]


def test_choose_never_tunes_and_takes_another_sizes_record(gpu):
    launch(tuned(configs(64, 256), mode="choose"))
    launch(tuned(configs(64, 256)))
    launch(tuned(configs(64, 256), mode="choose"), n=3000)
    assert (len(gpu.searches), [own["BLOCK"] for own in gpu.launches]) == (1, [64, 256, 256])


def test_a_first_configuration_that_is_wrong_is_outvoted(gpu):
    gpu.failures = {256: {64: "wrong_output", 128: "wrong_output"}, 64: {256: "wrong_output"}}
    with pytest.warns(tunefleet.TunefleetWarning, match="1 configurations give wrong outputs, such as {'BLOCK': 256"):
        launch(tuned(configs(256, 64, 128), wisdom="wisdom"))
    assert gpu.launches[0]["BLOCK"] == 128
    (wisdom,) = Path("wisdom").glob("*.wisdom")
    assert '"config":[256' not in wisdom.read_text()


def test_configurations_that_all_disagree_leave_no_record_and_go_to_triton(gpu):
    blocks = [64, 128, 256]
    gpu.failures = {first: {block: "wrong_output" for block in blocks if block != first} for first in blocks}
    with pytest.warns(
        tunefleet.TunefleetWarning, match="left to Triton's own tuner: its configurations give different outputs"
    ):
        launch(tuned(configs(*blocks), wisdom="wisdom"))
    assert not list(Path("wisdom").glob("*.wisdom"))


def test_a_space_is_restricted_and_pruned(gpu):
    pruning = {
        "early_config_prune": lambda listed, named, **_: [own for own in listed if own.kwargs["BLOCK"] < named["n"]]
    }
    space = {"BLOCK": [32, 64, 256, 2048], "num_warps": [4]}
    launch(tuned(None, space=space, restrictions=[lambda config: config["BLOCK"] != 64], prune_configs_by=pruning))
    assert gpu.searches == [[32, 256]]


def test_tuners_that_start_together_tune_once(gpu):
    threads = [threading.Thread(target=launch, args=[tuned(configs(64, 256))]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(gpu.searches), [own["BLOCK"] for own in gpu.launches]) == (1, [256] * 3)


def test_install_reaches_existing_kernels_and_warns_once_of_one_that_it_cannot_tune(gpu):
    plain = tuned(configs(64, 256), triton.autotune)
    self_timed = tuned(configs(64, 256), triton.autotune, do_bench=lambda call, quantiles: [1.0] * 3)
    tunefleet.triton.install()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for kernel in (plain, self_timed, self_timed):
            launch(kernel)
    assert [own["BLOCK"] for own in gpu.launches] == [256, 64, 64]
    expected = (
        "accumulate is left to Triton's own tuner: it says how it is to be timed, with `do_bench`, `warmup`, `rep` or `use_cuda_graph`"
        "; to have tunefleet time it all the same, set `ignore_do_bench`, or give the runner --ignore-do-bench"
    )
    assert [str(own.message) for own in caught if "do_bench" in str(own.message)] == [expected]


def test_the_runner_passes_a_script_its_arguments():
    Path("script.py").write_text("import sys, triton; print(sys.argv[1:], triton.runtime.Autotuner.run.__module__)")
    words = [sys.executable, "-m", "tunefleet.triton", "--mode", "choose", "script.py", "--mode", "x"]
    assert (
        subprocess.run(words, capture_output=True, text=True, check=True).stdout == "['--mode', 'x'] tunefleet.triton\n"
    )


def test_parameters_that_are_tied_to_each_other_make_only_the_listed_configurations(gpu):
    listed = [triton.Config({"BLOCK": 32 * warps, "EVEN": warps == 1}, num_warps=warps) for warps in (1, 2, 4)]
    launch(tunefleet.triton.autotune(listed, key=["n"], mode="capture")(accumulate))
    problem, checked = compile_capture()
    assert (checked[0]["configurations"], checked[0]["compiles"]) == (3, True)
    assert '"{BLOCK}", "{EVEN}"' in problem.read_text()


def test_an_optional_tensor_that_is_absent_is_not_reset(gpu):
    launch(tuned(configs(64, 256), reset_to_zero=["out", "bias"]))
    assert [own["BLOCK"] for own in gpu.launches] == [256]


def test_a_winner_that_the_library_has_put_into_tritons_cache_stands(gpu):
    kernel = tuned(configs(64, 256))
    kernel.cache[N, "torch.float32", "torch.float32"] = triton.Config({"BLOCK": 32})
    launch(kernel)
    launch(kernel, n=3000)
    assert (len(gpu.searches), [own["BLOCK"] for own in gpu.launches]) == (1, [32, 256])


def test_a_kernel_with_its_own_timing_is_tuned_only_on_request(gpu):
    launch(tuned(configs(64, 256), do_bench=gpu.get_benchmarker(), ignore_do_bench=True))
    assert (len(gpu.searches), gpu.launches[-1]["BLOCK"]) == (1, 256)
    with pytest.warns(tunefleet.TunefleetWarning, match="set `ignore_do_bench`"):
        launch(tuned(configs(64, 256), do_bench=gpu.get_benchmarker()))


def test_a_search_that_verifies_nothing_is_repeated_on_shifted_tensors(gpu, monkeypatch):
    contents = []

    def noting_contents(session, inputs, options, wisdom):
        contents.append(np.fromfile(inputs[0].with_name("out.bin"), np.float32)[:3].tolist())
        return gpu.tune_in(session, inputs, options, wisdom)

    monkeypatch.setattr(_search, "tune_in", noting_contents)
    monkeypatch.setattr(_search, "is_unverified", lambda _: len(contents) == 1)
    both = launch(tuned(configs(64, 256)))
    assert contents == [[0, 1, 2], [2 * N + 3, 0, 1]]
    assert both[:3].tolist() == [0, 1, 2]
