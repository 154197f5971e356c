#!/bin/bash
# A library's own math.h does not shadow the system's.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" check p.toml
