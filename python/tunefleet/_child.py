"""A compiler's or an executor's process. It is started as a script, and loads nothing but the native module."""

import sys

if __name__ == "__main__":
    sys.path.append(__file__.rpartition("/")[0])
    sys.exit(__import__("_native").run_child(sys.argv[1]))
