#!/bin/bash
# A header that a capture includes by an absolute path is found by its tail.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" check scale_1.json -I app
