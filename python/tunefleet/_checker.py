"""Serves a checker that is a Python function to the executors of this machine.

For each check an executor connects and sends the outputs, each after its length as eight little-endian bytes. The
answer is one byte, which is 0 if they are right.
"""

from __future__ import annotations

import socketserver
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tunefleet._arrays import StoredArray

Checker = Callable[[dict[str, Any]], Any]
LENGTH_BYTES = 8
# How soon the server notices that it is no longer needed, in seconds.
SHUTDOWN_DELAY = 0.02


@contextmanager
def serving(checker: Checker, outputs: Mapping[str, StoredArray], stop: Callable[[], None]) -> Iterator[str]:
    """Gives the socket's path. If the checker raises an exception, `stop` is called, and that is raised at the end."""
    errors: list[Exception] = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            arrays = {}
            for name, stored in outputs.items():
                contents = bytearray(int.from_bytes(self.rfile.read(LENGTH_BYTES), "little"))
                if self.rfile.readinto(contents) < stored.path.stat().st_size:
                    return
                arrays[name] = stored.like(contents)
            try:
                is_right = judge(checker, arrays)
            except Exception as error:  # noqa: BLE001
                errors.append(error)
                stop()
                return
            self.wfile.write(bytes([not is_right]))

    # Only this user can enter the folder.
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
        path = f"{folder}/checker"
        with socketserver.UnixStreamServer(path, Handler) as server:
            threading.Thread(target=server.serve_forever, args=[SHUTDOWN_DELAY], daemon=True).start()
            try:
                yield path
            finally:
                server.shutdown()
                if errors:
                    raise errors[0]


def judge(checker: Checker, arrays: dict[str, Any]) -> bool:
    """A failed assertion says that the outputs are wrong, as in a test."""
    try:
        verdict = checker(arrays)
    except AssertionError:
        return False
    if verdict is None:
        raise TypeError("the checker returned None; it must return whether the outputs are right")
    return bool(verdict)
