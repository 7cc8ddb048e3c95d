# The two example workers, in Python and TypeScript, against the real service.
# shellcheck shell=bash disable=SC2154  # `run` sets scratch.

install_peer() {
    need python3
    use_node
}

check_peer() {
    cargo test --test binary -- --ignored --nocapture workers::examples | tee "$scratch/test.log"
    # A filter that matches no test would also exit with 0.
    grep -q 'ok\. 3 passed' "$scratch/test.log"
}
