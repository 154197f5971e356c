#!/bin/bash
# Of 36 blocks, the 15 with over 1,024 threads are no part of the space.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" check --no-compile --json threads.toml >"$T/out" 2>&1 &&
    grep '15 configurations are left out' "$T/out" && grep '"configurations": *21' "$T/out"
