# The real Codex on a scripted model, for each check that needs it.
# shellcheck shell=bash disable=SC2154  # `run` sets peers, cache and scratch.

codex_version=0.177.4
codex_prefix=${cache%/*}/codex-$codex_version

# Sets CODEX_PATH to the program.
install_codex() {
    use_node
    export CODEX_PATH=$codex_prefix/node_modules/.bin/codex
    [[ -f $codex_prefix/done ]] && return
    mkdir -p "$codex_prefix"
    cp "$peers"/codex/package{,-lock}.json "$codex_prefix"
    npm ci --silent --ignore-scripts --prefix "$codex_prefix"
    touch "$codex_prefix/done"
}

# Starts model.mjs, and sets CODEX_HOME to an empty home that uses it and reaches nothing else.
start_codex_model() {
    local listening
    start "$scratch/model.log" node "$peers/codex/model.mjs"
    listening=$(await_line "$scratch/model.log" 'http://127\.0\.0\.1:[0-9]+')
    # Codex does not install its sandbox helper in a home under the temporary directory.
    export CODEX_HOME=$cache/codex-home
    rm -rf "$CODEX_HOME"
    mkdir -p "$CODEX_HOME"
    cat >"$CODEX_HOME/config.toml" <<END
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
default_mode_request_user_input = true

[model_providers.mock]
name = "mock"
base_url = "$listening/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
END
}
