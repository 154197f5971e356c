import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import tunefleet

COMMAND = [sys.executable, "-c", "import sys; from tunefleet._command import main; sys.exit(main())"]

# It returns its own time, which is least where `tile` is 4 and `unroll` is 2. With a `tile` of 8 it is fast and wrong.
SCALE = """
float scale(float* y, const float* x, int n) {
    for (int i = 0; i < n; i++) y[i] = tile == 8 ? 0 : 2 * x[i];
    return tile == 8 ? 0.1f : 1 + (tile != 4) + (unroll != 2);
}
"""
X = np.arange(1, 101, dtype=np.float32)


def scale(y=None, **changes):
    arguments = {"y": y or tunefleet.Array(np.zeros_like(X), expect=2 * X), "x": X, "n": np.int32(X.size)}
    settings = {
        "source": SCALE,
        "language": "c",
        "size": X.size,
        "parameters": {"tile": [1, 2, 4, 8], "unroll": [1, 2]},
        "arguments": arguments,
        "returns_time": True,
    }
    return tunefleet.Problem("scale", **{**settings, **changes})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.startswith("TUNEFLEET_")]:
        monkeypatch.delenv(name)


class Site:
    """A coordinator and workers, as processes of the package's own command."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        self.url = f"http://{address[0]}:{address[1]}"
        self.token_file = folder / "serve/admin.token"
        self.start("serve", "--listen", f"{address[0]}:{address[1]}", "--state", "serve", "--allow-replay")
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0 and self.token_file.exists():
                    break
            time.sleep(0.05)
        self.fleet = tunefleet.Fleet(self.url, token_file=self.token_file)

    def start(self, *arguments):
        self.processes.append(subprocess.Popen([*COMMAND, *arguments], cwd=self.folder))

    def work(self, *options):
        self.start("work", "--server", self.url, "--token-file", str(self.token_file), *options)


@pytest.fixture
def site(tmp_path):
    started = Site(tmp_path)
    yield started
    for process in reversed(started.processes):
        process.terminate()
        process.wait()
