# Installs OpenClaw and its Node client, and keeps them off the network and out of the user's home.
# Any check may source this file, then call `install_openclaw` and `use_openclaw`.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

# Holds node_modules. A script that imports the packages must be copied or linked beside that.
openclaw_packages=${cache%/*}/openclaw

install_openclaw() {
    use_node
    mkdir -p "$openclaw_packages"
    cache=$openclaw_packages once "packages-$(cksum <"$peers/openclaw/package.json" | cut -d' ' -f1)" \
        install_openclaw_packages
}

install_openclaw_packages() {
    cp "$peers/openclaw/package.json" "$openclaw_packages"
    npm install --prefix "$openclaw_packages" --ignore-scripts --no-package-lock
}

# use_openclaw URL: defines what `openclaw` runs with. URL is the only gateway that it will know.
use_openclaw() {
    local home=$scratch/openclaw
    mkdir -p "$home/.openclaw"
    cat >"$home/.openclaw/openclaw.json" <<EOF
{
    "update": { "checkOnStart": false },
    "telemetry": { "enabled": false },
    "discovery": { "mdns": { "mode": "off" } },
    "logging": { "file": "$home/openclaw.log" }
}
EOF
    openclaw_env=(env -i "PATH=$openclaw_packages/node_modules/.bin:$PATH" "HOME=$home"
        "TMPDIR=$home" "OPENCLAW_GATEWAY_URL=$1" CI=1 DO_NOT_TRACK=1 OPENCLAW_NO_AUTO_UPDATE=1
        OPENCLAW_DISABLE_BONJOUR=1 OPENCLAW_NO_RESPAWN=1
        "NODE_COMPILE_CACHE=$openclaw_packages/compiled" LANG=C.UTF-8 TERM=xterm-256color)
}

openclaw() {
    "${openclaw_env[@]}" openclaw "$@"
}
