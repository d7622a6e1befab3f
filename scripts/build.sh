#!/usr/bin/env bash
# ./run build
source "$(dirname "$0")/common.sh"

require_packages build
compile build -DOFFLOADD_WERROR=OFF
