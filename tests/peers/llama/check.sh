# SmolLM2 under llama.cpp streams, calls a tool, and is shown a message that was sent mid-run.
# The first run downloads about 1 GB.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

llama_build=9222
model=$cache/smollm2-360m-instruct-q8.gguf

install_peer() {
    once "llama.cpp-$llama_build" install_server
    once smollm2-360m-instruct install_model
}

install_server() {
    need micromamba
    micromamba create --yes --quiet --prefix "$cache/llama.cpp" \
        --override-channels --channel conda-forge "llama.cpp=$llama_build=cpu*"
}

install_model() {
    need python3
    python3 -m venv "$cache/venv"
    "$cache/venv/bin/pip" install --quiet --requirement "$peers/llama/requirements.txt"
    HF_HOME=$cache/hub "$cache/venv/bin/python" "$peers/llama/fetch_model.py" "$model"
}

check_peer() {
    local log=$scratch/server.log listening
    cargo test --test library --no-run
    start "$log" "$cache/llama.cpp/bin/llama-server" --model "$model" \
        --host 127.0.0.1 --port 0 --offline --no-ui --ctx-size 4096 --parallel 1 \
        --chat-template-file "$peers/llama/chat.jinja"
    listening=$(await_line "$log" 'listening on http://127\.0\.0\.1:[0-9]+')
    LLAMA_ADDRESS=${listening#*//} \
        cargo test --test library -- --ignored --nocapture peers::llama | tee "$scratch/test.log"
    # A filter that matches no test would also exit with 0.
    grep -q 'ok\. 1 passed' "$scratch/test.log"
}
