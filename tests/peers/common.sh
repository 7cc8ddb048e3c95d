# What tests/peers/run and benches/run share. Set `peers` to this folder and `name` to the check's
# name, then source it. It sets `cache`, which is kept, and `scratch`, which is not.
# shellcheck shell=bash disable=SC2154

cache=${TURNLANE_PEERS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/turnlane-peers}/$name
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
scratch=$(mktemp -d)
started=()

finish() {
    for pid in ${started[@]+"${started[@]}"}; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    rm -rf "$scratch"
}
trap finish EXIT

# need PROGRAM...: stops unless each is on the PATH.
need() {
    for program; do
        command -v "$program" >/dev/null || {
            echo "$name needs \`$program\` on the PATH" >&2
            exit 1
        }
    done
}

# once STAMP COMMAND...: runs an install step unless it has finished before. Put versions in STAMP.
once() {
    local stamp=$cache/$1.done
    shift
    [[ -f $stamp ]] && return
    "$@"
    touch "$stamp"
}

# start LOG COMMAND...: runs a peer until this script ends.
start() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 &
    started+=("$!")
}

# await_line LOG PATTERN: prints the first match, once the peer that was started last has logged it.
await_line() {
    for _ in $(seq 600); do
        grep -m1 -oE "$2" "$1" && return
        kill -0 "${started[${#started[@]} - 1]}" 2>/dev/null || break
        sleep 0.2
    done
    echo "the peer did not start:" >&2
    cat "$1" >&2
    return 1
}

# use_node: puts Node.js 26 first on the PATH, from conda-forge if the system's is older.
use_node() {
    command -v node >/dev/null && node -e 'process.exit(+(parseInt(process.versions.node) < 26))' && return
    local prefix=${cache%/*}/node-26.10.0
    if [[ ! -x $prefix/bin/node ]]; then
        need micromamba
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge nodejs=26.10.0
    fi
    export PATH=$prefix/bin:$PATH
}

export NPM_CONFIG_AUDIT=false NPM_CONFIG_FUND=false NPM_CONFIG_UPDATE_NOTIFIER=false
export DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1
export PIP_DISABLE_PIP_VERSION_CHECK=1
