#!/bin/bash
# cuRAND compiles without a flag, and blocks of 0 threads are no part of the space.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 4 problem.toml
