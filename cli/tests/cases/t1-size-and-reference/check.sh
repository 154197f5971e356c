#!/bin/bash
# A T1 file of KTT's kind gets its real size, and can be checked against its default.
cd "$(dirname "$0")" || exit 2
. ../tuning.sh
tunes 2 t1.json --reference default && grep '"problem_size":\[512,512' "$T"/wisdom/t1.wisdom
