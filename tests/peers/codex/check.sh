# The real Codex app-server, on a scripted model, runs the scenarios that `cargo test` runs on a
# fake one, and those that need its sandbox. The first run downloads about 150 MB.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

# shellcheck source=/dev/null
source "$peers/codex/codex.sh"

install_peer() {
    install_codex
}

check_peer() {
    cargo test --test binary --no-run
    start_codex_model
    cargo test --test binary -- --ignored --nocapture --test-threads 1 codex::real:: |
        tee "$scratch/test.log"
    # A filter that matches no test would also exit with 0.
    grep -qE 'ok\. [1-9][0-9]* passed' "$scratch/test.log"
}
