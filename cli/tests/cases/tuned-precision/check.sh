#!/bin/bash
# The element type of an input is tuned.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
