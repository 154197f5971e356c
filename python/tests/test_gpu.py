import numpy as np
import pytest
import tunefleet
from tunefleet import kernel_tuner
from tunefleet.kernel_tuner.observers import NCUObserver, NVMLObserver, RegisterObserver

cupy = pytest.importorskip("cupy", reason="needs a GPU and CuPy")

ADD = """
__global__ void add(float* c, const float* a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + 1;
}
"""
N = 1 << 20


def problem(a):
    arguments = {"c": tunefleet.Array(a * 0, expect=a + 1), "a": a, "n": np.int32(N)}
    return tunefleet.Problem("add", ADD, size=N, parameters={"block_size_x": [32, 256]}, arguments=arguments)


def test_cupy_launches_the_winner_at_any_size():
    from tunefleet.cupy import WisdomKernel

    tuned = problem(cupy.arange(N, dtype="float32"))
    winner = tunefleet.tune(tuned, wisdom="w").winner
    kernel = WisdomKernel(tuned, "w")
    for n in [N, 3 * N + 1]:
        a = cupy.arange(n, dtype="float32")
        c = cupy.zeros_like(a)
        kernel(c, a, np.int32(n), size=n)
        assert (c == a + 1).all() and kernel.config(n) == winner.config == {"block_size_x": 256}


def test_a_tensor_on_the_device_is_an_argument():
    torch = pytest.importorskip("torch")
    assert tunefleet.run(problem(torch.arange(N, dtype=torch.float32, device="cuda")))[0].verified


def test_observers_and_shared_memory():
    a = np.ones(N, np.float32)
    observers = [NVMLObserver(["nvml_power", "temperature"]), RegisterObserver()]
    [result], _ = kernel_tuner.tune_kernel(
        "add", ADD, N, [a, a, np.int32(N)], {"block_size_x": [256]}, observers=observers, smem_args={"size": 60_000}
    )
    assert result["num_regs"] > 0 and result["nvml_power"] > 10 and result["temperature"] > 0


def test_hardware_counters_are_observed_and_reach_the_metrics():
    a = np.ones(N, np.float32)
    stores = "smsp__inst_executed_op_global_st.sum"
    [result], _ = kernel_tuner.tune_kernel(
        "add",
        ADD,
        N,
        [a, a, np.int32(N)],
        {"block_size_x": [256]},
        observers=[NCUObserver([stores])],
        metrics={"threads": lambda result: 32 * result[stores]},
    )
    assert result["threads"] == N
