#!/bin/bash
# INFINITY and a constexpr numeric_limits infinity compile, as they do under nvcc.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" check problem.toml && "$TUNEFLEET" check limits.toml
