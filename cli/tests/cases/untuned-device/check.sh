#!/bin/bash
# Three cards are tuned one after the other. tile=8 wins only on the fastest and is slow on the others, and tile=4 is
# near the best on all. A fourth card must get tile=4.
cd "$(dirname "$0")" || exit 2
T=$(mktemp -d); trap 'rm -rf "$T"' EXIT
for d in big:"Card X100" mid:"Card R4000" small:"Card R2000"; do
  "$TUNEFLEET" tune problem.toml --replay "${d#*:}=${d%%:*}.csv" --state "$T/s" -o "$T/w" >/dev/null 2>&1 || exit 2
done
"$TUNEFLEET" wisdom choose problem --from "$T/w" --device "Card R4500" --size 4096 --json | tee "$T/out"
python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["config"]["tile"] != 4)' < "$T/out"
