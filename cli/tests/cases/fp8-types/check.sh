#!/bin/bash
# An 8-bit float is compared with its rounded reference.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
