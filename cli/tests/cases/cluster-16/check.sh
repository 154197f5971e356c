#!/bin/bash
# Clusters of 2 to 16 blocks all run.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 8 cluster.toml
