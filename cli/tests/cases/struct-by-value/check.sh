#!/bin/bash
# A struct of an int, a float and a double is passed by value.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
