#!/bin/bash
# The file says int where the kernel takes float, so the kernel would get about 0, and a broken configuration would
# match the reference. The problem must be refused with a message that names the argument.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
"$TUNEFLEET" tune problem.toml --state "$T/state" -o "$T/wisdom" 2>"$T/errors"
[ $? = 2 ] && grep -E '^error: .*(argument|`gain`|`x`)' "$T/errors"
