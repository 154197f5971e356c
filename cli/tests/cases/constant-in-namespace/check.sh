#!/bin/bash
# A __constant__ array inside a namespace. Right: it is filled, so both configurations pass; or the file
# is refused with a message that the variable was not found. Wrong: it silently stays zero. Then problem.toml blames
# the kernel, and by_config.toml (reference = a configuration) calls a configuration that drops a filter tap
# verified. Needs a GPU.
cd "$(dirname "$0")" || exit 2
T=$(mktemp -d); trap 'rm -rf "$T"' EXIT
# tune FILE [OPTIONS]: an exhaustive run from a fresh state. count STATUS: how many trials have it.
tune() { rm -rf "$T/s" "$T/w" "$T/r.csv"; "$TUNEFLEET" tune "$@" --strategy exhaustive --state "$T/s" -o "$T/w" --results "$T/r.csv"; s=$?; cut -c1-330 "$T/r.csv" 2>/dev/null | head -20; return $s; }
count() { grep -c ",$1," "$T/r.csv"; }
verified() { grep -q '"verified":true' "$T"/w/*.wisdom; }
tune by_config.toml; a=$?; bad=$(grep -c '^[0-9]*,3,ok,' "$T/r.csv" 2>/dev/null)
tune problem.toml 2>"$T/err"; b=$?; cat "$T/err"
[ "${bad:-0}" = 0 ] && { { [ $b = 0 ] && [ "$(count ok)" = 2 ]; } || { [ $b != 0 ] && grep -q weights "$T/err"; }; }
