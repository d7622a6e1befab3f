#!/usr/bin/env bash
# ./run demo [FILE] [--keep]
start_directory=$PWD
source "$(dirname "$0")/common.sh"

file=
keep=()
for word in "$@"; do
    if [[ $word == --keep ]]; then
        keep=(--keep)
    elif [[ $word == -* || -n $file ]]; then
        echo "Usage: ./run demo [FILE] [--keep]" >&2
        exit 2
    else
        file=$word
        [[ $file == /* ]] || file=$start_directory/$file
        [[ -f $file && -r $file ]] || { echo "$word is not a file that you can read." >&2 && exit 2; }
    fi
done

require_packages build demo
heading "Building build/"
configure build -DOFFLOADD_WERROR=OFF
cmake --build build --parallel "$(nproc)" --target offloadd token-server
exec scripts/demo-show.sh build "$file" "${keep[@]}"
