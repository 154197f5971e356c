#!/bin/bash
# An array is passed as an image if it says so, and is refused in the place of one otherwise.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
sed 's/, memory = "image"//' problem.toml >"$T/plain.toml"
"$TUNEFLEET" check "$T/plain.toml" -I . 2>&1 | grep 'must be an image of 2 axes' && tunes 2 problem.toml
