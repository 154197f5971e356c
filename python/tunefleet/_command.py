"""The `tunefleet` command."""

import os
import signal
import sys

from tunefleet import _native
from tunefleet._session import CHILD_COMMAND


def main() -> int:
    # The command handles Ctrl-C itself where it has something to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["tunefleet", *sys.argv[1:]], os.path.abspath(sys.argv[0]), CHILD_COMMAND)
