#!/bin/bash
# A uint64 of 0 is a null pointer in C too.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
