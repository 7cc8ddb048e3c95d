# codex-acp, over the real Codex on a scripted model, serves as an agent and as a child.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

# shellcheck source=/dev/null
source "$peers/codex/codex.sh"

install_peer() {
    install_codex
    once "packages-$(cksum <"$peers/acp/package-lock.json" | cut -d' ' -f1)" install_packages
}

install_packages() {
    cp "$peers"/acp/package{,-lock}.json "$cache"
    # The optional packages are a second copy of Codex.
    npm ci --silent --ignore-scripts --omit=optional --prefix "$cache"
}

check_peer() {
    cargo test --test library --no-run
    start_codex_model
    CODEX_ACP=$cache/node_modules/.bin/codex-acp \
        cargo test --test library -- --ignored --nocapture --test-threads 1 peers::acp |
        tee "$scratch/test.log"
    # A filter that matches no test would also exit with 0.
    grep -q 'ok\. 2 passed' "$scratch/test.log"
}
