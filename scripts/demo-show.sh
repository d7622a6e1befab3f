#!/usr/bin/env bash
# The demo itself, from a finished build: demo-show.sh BUILD_DIRECTORY [FILE [--keep]]
source "$(dirname "$0")/common.sh"
export LC_ALL=C

build=$1
file=${2:-}
keep=${3:-}
clients=4
seconds_each=2

work=$(mktemp -d /tmp/offloadd-demo.XXXXXX)
export OFFLOADD_SOCKET=$work/offloadd.sock
TOKEN=$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')
export TOKEN
servers=()

clean_up() {
    # The daemon drains at the first signal, and stops at the second.
    if ((${#servers[@]})); then
        kill -TERM "${servers[@]}" 2>/dev/null || true
        kill -INT "${servers[@]}" 2>/dev/null || true
    fi
    wait
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# start NAME READY_TEXT COMMAND: its output goes to $work/NAME.log.
start() {
    local log=$work/$1.log deadline=$((SECONDS + 60))
    "${@:3}" >"$log" 2>&1 &
    servers+=($!)
    until grep -qs "$2" "$log"; do
        if ((SECONDS > deadline)) || ! kill -0 "${servers[-1]}" 2>/dev/null; then
            echo "$3 did not start:" >&2
            cat "$log" >&2
            exit 1
        fi
        sleep 0.05
    done
}

# start_worker NAME [FLAG]: sets $url.
start_worker() {
    start "$1" 'listening on' "$build/examples/token-server" "$work/files" 0 "${@:2}"
    url=$(sed -n 's/^listening on //p' "$work/$1.log")
}

get() {
    curl --disable --silent --show-error --fail --noproxy '*' "$@"
}

slow_download() {
    [[ $(get --limit-rate "$rate" "$url/files/$name?token=$TOKEN" | sha256sum) == "$checksum" ]]
}

# Prints how many seconds each small request took, until the process has ended.
probe_while() {
    while :; do
        get --output /dev/null --write-out '%{time_total}\n' "$url/busy"
        kill -0 "$1" 2>/dev/null || break
        sleep 0.05
    done
}

download_all() {
    local downloads=() download i
    for ((i = 0; i < clients; i++)); do
        slow_download &
        downloads+=($!)
    done
    for download in "${downloads[@]}"; do
        wait "$download" || return 1
    done
}

# round TITLE: prints one row of the table.
round() {
    download_all &
    local crowd=$!
    probe_while "$crowd" >"$work/probes"
    wait "$crowd" || { echo "$1: a download did not match the file's checksum." >&2 && exit 1; }

    sort -n "$work/probes" | awk -v title="$1" -v busy="$(get "$url/busy")" -v clients="$clients" '
        { slowest = $1 }
        END { printf "%-18s %11.1f ms %14d %15.1f ms %8d of %d\n",
                     title, busy / 1000, NR, slowest * 1000, clients, clients }'
}

mkdir "$work/files"
if [[ -n $file ]]; then
    name=$(basename "$file")
    name=${name//[^A-Za-z0-9._-]/_}
    name=${name/#./_}
    ln -s "$(realpath "$file")" "$work/files/$name"
else
    name=demo.bin
    head -c 64M /dev/urandom >"$work/files/$name"
fi
size=$(stat --dereference --format %s "$work/files/$name")
rate=$((size / seconds_each + 65536))
checksum=$(sha256sum <"$work/files/$name")

start offloadd 'ready on' "$build/bin/offloadd" --set access_log_flush=100ms

heading "$clients curl clients each take $name ($size bytes) at $((rate / 1024)) KiB/s"
echo "One worker thread serves them all, and is asked for a small page meanwhile."
printf '\n%-18s %14s %14s %18s %13s\n' '' 'worker busy' 'pages served' 'slowest page' 'checksums ok'
start_worker alone --no-offload
round 'Without offloadd'
start_worker offloading
round 'With offloadd'
if grep 'serving it here' "$work/offloading.log" >&2; then
    echo "The worker had to fall back, so the second row does not show the hand-off." >&2
fi

heading "offloadd's access log"
for ((tries = 0; tries < 100; tries++)); do
    (($(grep -c "GET /files/" "$work/offloadd.log") >= clients)) && break
    sleep 0.1
done
grep "GET /files/" "$work/offloadd.log"

if [[ $keep == --keep ]]; then
    heading "Still serving. Stop with Ctrl-C."
    echo "curl -o /dev/null --limit-rate 1M '$url/files/$name?token=$TOKEN'"
    echo "$(realpath "$build")/bin/offloadd top --socket $OFFLOADD_SOCKET"
    wait -n "${servers[@]}"
fi
