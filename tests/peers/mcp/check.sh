# The MCP reference servers, on standard input and output and over HTTP, serve the built-in loop.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

install_peer() {
    use_node
    once "packages-$(cksum <"$peers/mcp/package-lock.json" | cut -d' ' -f1)" install_packages
}

install_packages() {
    cp "$peers"/mcp/package{,-lock}.json "$cache"
    npm ci --silent --ignore-scripts --prefix "$cache"
}

check_peer() {
    PATH=$cache/node_modules/.bin:$PATH \
        cargo test --test library -- --ignored --nocapture peers::mcp | tee "$scratch/test.log"
    # A filter that matches no test would also exit with 0.
    grep -q 'ok\. 3 passed' "$scratch/test.log"
}
