# Headless Chromium drives the control page of the real binary, with a scripted model and tools.
# CHROMIUM names the browser, if it is not `chromium` on the PATH. With SCREENSHOTS set to a
# folder, a picture of every view is left there.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

install_peer() {
    need node npm python3 "${CHROMIUM:-chromium}"
    once "packages-$(cksum <"$peers/browser/package-lock.json" | tr ' ' -)" install_packages
}

install_packages() {
    cp "$peers"/browser/package{,-lock}.json "$cache"
    npm ci --prefix "$cache" --ignore-scripts --silent
}

check_peer() {
    cargo build --bin turnlane
    CHROMIUM=$(command -v "${CHROMIUM:-chromium}") PACKAGES=$cache SCRATCH=$scratch \
        TURNLANE=${CARGO_TARGET_DIR:-target}/debug/turnlane \
        node --test-reporter spec "$peers/browser/main.mjs"
}
