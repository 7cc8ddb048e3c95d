# `turnlane import openclaw` on a directory that OpenClaw's own gateway wrote: a cli task, and a
# subagent task with its flow. The gateway is killed, so that its last rows are still in the log.
# shellcheck shell=bash disable=SC2154  # `run` sets peers and scratch.

check_import() {
    local from=$scratch/openclaw/.openclaw before
    local turnlane=(env "TURNLANE_STATE_DIR=$scratch/moved/state"
        "${CARGO_TARGET_DIR:-target}/debug/turnlane" --config "$scratch/moved/config.toml")
    write_openclaw_state
    before=$(fingerprint "$from")
    mkdir "$scratch/moved"
    "${turnlane[@]}" import openclaw "$from" --apply
    [[ $(fingerprint "$from") == "$before" ]]
    "${turnlane[@]}" import openclaw "$from" --apply >/dev/null

    # OpenClaw reads its ledger last, since that writes to the directory.
    "${turnlane[@]}" tasks list --json >"$scratch/ours.json"
    "${turnlane[@]}" tasks flow list --json >"$scratch/our-flows.json"
    openclaw tasks list --json >"$scratch/theirs.json"
    openclaw tasks flow list --json >"$scratch/their-flows.json"
    node "$peers/openclaw/import.mjs" compare "$scratch"
    rm -rf "$scratch/openclaw"
}

fingerprint() {
    find "$1" -type f -exec cksum {} + | sort
}

write_openclaw_state() {
    start "$scratch/spawner.log" node "$peers/openclaw/import.mjs" model
    local model port secret
    model=$(await_line "$scratch/spawner.log" 'http://127\.0\.0\.1:[0-9]+')
    port=$(node "$peers/openclaw/import.mjs" port)
    secret=secret-$(node --print 'crypto.randomUUID()')
    use_openclaw "ws://127.0.0.1:$port"
    openclaw_env+=("OPENCLAW_GATEWAY_TOKEN=$secret" NO_COLOR=1 OPENCLAW_OFFLINE=1 OPENCLAW_SKIP_CHANNELS=1)

    # What keeps OpenClaw off the network stays in force, as an include.
    mv "$from/openclaw.json" "$from/offline.json"
    cat >"$from/openclaw.json" <<JSON5
{
    \$include: "./offline.json",
    gateway: {
        mode: "local", bind: "loopback", port: $port, controlUi: { enabled: false },
        auth: { mode: "token", token: "$secret" },
    },
    models: {
        mode: "replace", catalogRefresh: { enabled: false },
        providers: { mock: {
            baseUrl: "$model/v1", apiKey: "$secret", api: "openai-completions",
            models: [{ id: "mock", name: "mock", contextWindow: 200000 }],
        } },
    },
    agents: { defaults: {
        model: { primary: "mock/mock" }, utilityModel: "", skipBootstrap: true,
        heartbeat: { every: "0m" }, maxConcurrent: 3, subagents: { maxConcurrent: 2 },
    } },
    messages: { queue: { mode: "collect", cap: 7, drop: "old", byChannel: { slack: "followup" } } },
    tools: { toolSearch: false },
    browser: { enabled: false }, cron: { enabled: false }, plugins: { enabled: false },
}
JSON5
    # With a compile cache, this process would only be a launcher, and the gateway would outlive it.
    start "$scratch/gateway.log" "${openclaw_env[@]}" NODE_DISABLE_COMPILE_CACHE=1 openclaw gateway run
    local gateway=$!
    await_line "$scratch/gateway.log" '\[gateway\] ready' >/dev/null
    openclaw agent --session-key agent:main:move --message 'Please delegate the count.'
    for _ in $(seq 15); do
        openclaw gateway call tasks.list --params '{}' --json --timeout 60000 \
            --url "ws://127.0.0.1:$port" --token "$secret" >"$scratch/tasks.json"
        grep -q '"delivered"' "$scratch/tasks.json" && ! grep -q '"running"' "$scratch/tasks.json" && break
    done
    kill -KILL "$gateway"
    wait "$gateway" 2>/dev/null || true
    unset "started[${#started[@]} - 1]"
    fails curl --silent --noproxy '*' --output /dev/null "http://127.0.0.1:$port/healthz"
    [[ -s $from/state/openclaw.sqlite-wal ]]
}
