"""Measures a capture's configurations at length, without any of tunefleet's code. Needs cuda-bindings."""

import ctypes
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from capture import Capture, Config
from cuda.bindings import driver, nvrtc

SPIN = "__global__ void spin() { for (long long start = clock64(); clock64() - start < 400000;) {} }"
LAUNCHES_PER_SPIN = 10
Launch = Callable[[], Any]


def call(returned: Any) -> Any:
    if int(returned[0]):
        raise RuntimeError(returned[0])
    return returned[-1]


class Stopwatch:
    """Compiles kernels, and times their launches."""

    def __init__(self) -> None:
        call(driver.cuInit(0))
        self.context = call(driver.cuDevicePrimaryCtxRetain(call(driver.cuDeviceGet(0))))
        call(driver.cuCtxSetCurrent(self.context))
        self.events = [call(driver.cuEventCreate(0)) for _ in range(2)]
        self.spin = self.build(SPIN, "spin", [])

    def build(self, source: str, name: str, macros: list[str]) -> Any:
        """Through PTX, as Kernel Launcher does."""
        call(driver.cuCtxSetCurrent(self.context))
        program = call(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
        call(nvrtc.nvrtcAddNameExpression(program, name.encode()))
        options = [own.encode() for own in ["-arch=compute_90", "-std=c++11", "-default-device", *macros]]
        call(nvrtc.nvrtcCompileProgram(program, len(options), options))
        ptx = b" " * call(nvrtc.nvrtcGetPTXSize(program))
        call(nvrtc.nvrtcGetPTX(program, ptx))
        module = call(driver.cuModuleLoadData(np.frombuffer(ptx, np.uint8).ctypes.data))
        return call(driver.cuModuleGetFunction(module, call(nvrtc.nvrtcGetLoweredName(program, name.encode()))))

    def sample(self, launch: Launch, train: int) -> float:
        """Two launches warm the caches first."""
        call(launch())
        call(launch())
        return self.time(launch, train)

    def time(self, launch: Launch, train: int) -> float:
        """The mean of `train` launches, between two events that are queued behind a spinning kernel."""
        for _ in range(0, train, LAUNCHES_PER_SPIN):
            call(driver.cuLaunchKernel(self.spin, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0))
        call(driver.cuEventRecord(self.events[0], 0))
        for _ in range(train):
            call(launch())
        call(driver.cuEventRecord(self.events[1], 0))
        call(driver.cuEventSynchronize(self.events[1]))
        return float(call(driver.cuEventElapsedTime(*self.events))) / train

    def medians(self, launches: dict[int, Launch], rounds: int, train: int) -> dict[int, float]:
        samples: dict[int, list[float]] = {number: [] for number in launches}
        for _ in range(rounds):
            for number in random.sample(list(launches), len(launches)):
                samples[number].append(self.sample(launches[number], train))
        return {number: statistics.median(own) for number, own in samples.items()}


class Judge(Stopwatch):
    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self.capture = capture
        self.values = [self.upload(argument) for argument in capture.arguments]
        self.pointers = np.array([value.ctypes.data for value in self.values], np.uint64)

    def upload(self, argument: Any) -> Any:
        value = self.capture.load(argument, "file")
        if argument["kind"] == "scalar":
            return np.array([value])
        address = call(driver.cuMemAlloc(value.nbytes))
        call(driver.cuMemcpyHtoD(address, value, value.nbytes))
        return np.array([int(address)], np.uint64)

    def launcher(self, config: Config) -> Launch:
        kernel, evaluate = self.capture.kernel, self.capture.evaluate
        macros = [f"-D{name}={evaluate(node, config)}" for name, node in kernel["defines"].items()]
        function = self.build(self.capture.source, self.capture.name, macros)
        shape = [int(evaluate(node, config)) for node in [*kernel["grid_size"], *kernel["block_size"], kernel["shared_memory"]]]
        return lambda: driver.cuLaunchKernel(function, *shape, 0, self.pointers.ctypes.data, 0)

    def rank(self, field: list[Config], winners: list[Config], train: int = 1) -> tuple[list[float], float]:
        """The winners' times and the best time: 501 interleaved rounds of the winners and the field's ten fastest."""
        field = field + [winner for winner in winners if winner not in field]
        with ThreadPoolExecutor() as pool:
            launches = {number: own for number, own in enumerate(pool.map(self.launcher, field)) if not int(own()[0])}
        first = self.medians(launches, 5, train)
        finalists = {*sorted(first, key=first.__getitem__)[:10], *map(field.index, winners)}
        times = self.medians({number: launches[number] for number in finalists}, 501, train)
        return [times[field.index(winner)] for winner in winners], min(times.values())

    def joules(self, config: Config, seconds: float) -> float:
        """For one launch, from the energy counter of the first card, after two seconds of the same load."""
        nvml, card, counter = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
        call([nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(card))])
        launch, readings, count = self.launcher(config), [], 0
        for length in (2, seconds):
            start, count = time.perf_counter(), 0
            while time.perf_counter() - start < length:
                count += len([call(launch()) for _ in range(100)])
                call(driver.cuCtxSynchronize())
            call([nvml.nvmlDeviceGetTotalEnergyConsumption(card, ctypes.byref(counter))])
            readings.append(counter.value)
        return (readings[1] - readings[0]) / 1e3 / count
