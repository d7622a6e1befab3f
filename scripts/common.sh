# shellcheck shell=bash
# What the job scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Servers and tools such as nginx live in sbin, which a user's PATH lacks.
export PATH="$PATH:/usr/sbin:/sbin"

heading() {
    printf '\n== %s\n' "$*"
}

# Installs what scripts/packages/<job>-*.txt list, for each job named.
require_packages() {
    local job lists=() wanted missing
    for job in "$@"; do
        lists+=(scripts/packages/"$job"-*.txt)
    done
    wanted=$(sed 's/#.*//' "${lists[@]}" | tr -s '[:space:]' '\n' | sed '/^$/d' | sort -u)

    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. The job needs: ${wanted//$'\n'/ }" >&2
        return
    fi
    mapfile -t missing < <(comm -23 - <(installed_packages) <<<"$wanted")
    ((${#missing[@]})) || return 0

    heading "Installing ${missing[*]}"
    if ((EUID == 0)); then
        scripts/install-packages.sh "${missing[@]}"
    elif command -v sudo >/dev/null; then
        sudo scripts/install-packages.sh "${missing[@]}"
    else
        echo "There is no sudo. As root, run: scripts/install-packages.sh ${missing[*]}" >&2
        exit 1
    fi
}

# The names of the installed packages, and the names that they provide.
installed_packages() {
    dpkg-query --show --showformat='${db:Status-Status} ${Package}, ${Provides}\n' |
        sed -n 's/([^)]*)//g; s/^installed //p' | tr -s ', ' '\n' | sort -u
}

# configure DIRECTORY [CMAKE_ARGS]
configure() {
    local directory=$1 first_time=()
    if [[ ! -e $directory/CMakeCache.txt ]]; then
        command -v ninja >/dev/null && first_time+=(-G Ninja)
        command -v ccache >/dev/null && first_time+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    fi
    cmake -S . -B "$directory" "${first_time[@]}" "${@:2}" >/dev/null
}

# compile DIRECTORY [CMAKE_ARGS]
compile() {
    heading "Building $1/"
    configure "$@" && cmake --build "$1" --parallel "$(nproc)"
}
