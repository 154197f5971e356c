#!/bin/bash
# Arrays of complex numbers are read as pairs of floats.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 as_float2.toml && tunes 2 problem.toml
