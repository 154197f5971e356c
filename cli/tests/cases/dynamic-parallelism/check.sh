#!/bin/bash
# A kernel that launches another is linked with the device runtime.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
