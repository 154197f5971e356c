"""Runs the tuners as whole processes."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CAPTURES = HERE / "captures"
SHAPES = HERE / "shapes/gemm.toml"


def parser() -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser()
    arguments.add_argument("binary", type=os.path.abspath, nargs="?", default=str(HERE.parent / "target/release/tunefleet"))
    return arguments


def tune_all(binary: str, problem: Path, folder: str, *options: str) -> tuple[Any, float]:
    """The studies and the wall time. The folder holds the wisdom and every cache, the driver's too."""
    command = [binary, "tune", str(problem), "--json", "--state", f"{folder}/state", "-o", f"{folder}/wisdom"]
    start = time.perf_counter()
    done = subprocess.run([*command, *options], env=os.environ | {"CUDA_CACHE_PATH": f"{folder}/driver"}, capture_output=True, text=True, check=False)
    wall = time.perf_counter() - start
    if done.returncode or "--timings" in options:
        print(done.stderr, file=sys.stderr)
    studies = json.loads(done.stdout)
    if not all(study["winner"]["verified"] for study in studies):
        sys.exit(f"{problem.name}: a winner is not verified")
    return studies, wall


def tune(binary: str, capture: Path, folder: str, *options: str) -> tuple[Any, float]:
    """Like `tune_all`, for one study with which no wisdom competes."""
    [study], wall = tune_all(binary, capture, folder, "--force", *options)
    return study, wall


def kernel_tuner(capture: Path) -> Any:
    command = [sys.executable, str(HERE / "kernel_tuner_baseline.py"), str(capture)]
    done = subprocess.run(command, env=os.environ | {"CUDA_CACHE_DISABLE": "1"}, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)
