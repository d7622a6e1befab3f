#!/usr/bin/env bash
# ./run bench [NAME]
source "$(dirname "$0")/common.sh"

require_packages build test bench
compile build -DOFFLOADD_BENCH=ON
exec /usr/bin/python3 -m tests.bench "$@"
