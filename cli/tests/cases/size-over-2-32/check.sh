#!/bin/bash
# A size of 2^32 is accepted, with a word on Kernel Launcher's wisdom.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" check --no-compile problem.toml >"$T/out" 2>&1 && grep 'keeps 32 bits' "$T/out" && grep -w 4294967296 "$T/out"
