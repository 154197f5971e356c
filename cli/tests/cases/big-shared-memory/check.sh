#!/bin/bash
# An H100 gives a block up to 227 KiB of shared memory, so 16, 48, 64 and 200 KiB all run.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 4 problem.toml
