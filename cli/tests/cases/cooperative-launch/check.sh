#!/bin/bash
# A kernel with a barrier across its grid is launched cooperatively, without a setting.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 problem.toml
