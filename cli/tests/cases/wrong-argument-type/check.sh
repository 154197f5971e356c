#!/bin/bash
# The file says int where the kernel takes float, so the kernel gets about 0. Right: a
# warning or an error names the argument, as Kernel Tuner's does. Wrong: without a word, the configuration broken=1
# passes against the reference configuration and the winner is verified. Needs a GPU.
cd "$(dirname "$0")" || exit 2
T=$(mktemp -d); trap 'rm -rf "$T"' EXIT
# tune FILE [OPTIONS]: an exhaustive run from a fresh state. count STATUS: how many trials have it.
tune() { rm -rf "$T/s" "$T/w" "$T/r.csv"; "$TUNEFLEET" tune "$@" --strategy exhaustive --state "$T/s" -o "$T/w" --results "$T/r.csv"; s=$?; cut -c1-330 "$T/r.csv" 2>/dev/null | head -20; return $s; }
count() { grep -c ",$1," "$T/r.csv"; }
verified() { grep -q '"verified":true' "$T"/w/*.wisdom; }
tune problem.toml 2>"$T/err"; s=$?; cat "$T/err"
grep -Eqi 'argument|`gain`|`x`' "$T/err"
