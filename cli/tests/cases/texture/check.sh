#!/bin/bash
# A kernel reads its input through a texture object.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
