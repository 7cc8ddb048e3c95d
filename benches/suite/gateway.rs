//! `chat.send` to `final` on the real binary and on OpenClaw, with one driver and one mock model.

use std::{
    collections::HashMap,
    net::SocketAddr,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    clients::Socket,
    load,
    measure::{Result, Series, Target, compare, micros_since, quantile, scratch},
    mock::Mock,
    peers,
    process::{Process, free_address, isolated, patiently},
    site::{Site, TOKEN},
};

const SESSIONS: usize = 64;
const TIME: Duration = Duration::from_secs(15);
/// How long after its start a gateway counts as idle.
const SETTLING: Duration = Duration::from_secs(5);

/// What [`measure`] returns, with the target for the ratio of turnlane's to OpenClaw's.
const FIGURES: [(&str, Target); 6] = [
    ("turns/s", Target::AtLeast(300.0)),
    ("p99 acknowledgement, ms", Target::AtMost(1.0 / 100.0)),
    ("start-up, ms", Target::AtMost(1.0 / 50.0)),
    ("idle memory, MiB", Target::AtMost(1.0 / 30.0)),
    ("a session's first request to the model, bytes", Target::None),
    ("the median request with its history, bytes", Target::None),
];

pub fn run() -> Result {
    patiently(async {
        let mock = Mock::start()?;
        let site = Site::new(&mock.setting())?;
        let ours = measure(site.address, &mock, || site.serve()).await?;
        let (home, address) = (scratch()?, free_address()?);
        let theirs = measure(address, &mock, || openclaw(home.path(), address, &mock)).await?;
        mock.stop().await;
        for (((unit, target), ours), theirs) in FIGURES.into_iter().zip(ours).zip(theirs) {
            let sides = (Series::of("turnlane", [ours]), Series::of("OpenClaw", [theirs]));
            compare(unit, &sides.0, &sides.1, target);
        }
        println!("  OpenClaw does more in a turn: it builds a far larger prompt, with many tools.");
        Ok(())
    })
}

async fn measure(
    address: SocketAddr,
    mock: &Mock,
    start: impl Fn() -> Result<Process>,
) -> Result<[f64; FIGURES.len()]> {
    // The first start makes the state and fills caches, so it is the second that is timed.
    let mut gateway = start()?;
    gateway.ready(async || Socket::open(address).await).await?;
    gateway.stop().await?;
    let mut gateway = start()?;
    let socket = gateway.ready(async || Socket::open(address).await).await?;
    let start_up = gateway.age().as_secs_f64() * 1e3;
    tokio::time::sleep(SETTLING).await;
    let memory = gateway.resident()?;

    // Likewise, each session has had a turn before any is timed.
    let turns = (0..SESSIONS).map(|session| (format!("agent:main:{}", load::key(session)), 0));
    let mut driver = Driver { socket, turns: turns.collect() };
    driver.saturate(Duration::ZERO).await?;
    let first_size = quantile(mock.take_sizes(), 0.5);
    let (rate, acknowledgements) = driver.saturate(TIME).await?;
    let slow = quantile(acknowledgements, 0.99) / 1e3;
    Ok([rate, slow, start_up, memory, first_size, quantile(mock.take_sizes(), 0.5)])
}

/// All sessions share one connection, since each connection hears every session's events.
struct Driver {
    socket: Socket,
    /// The turn that each session is at.
    turns: HashMap<String, u64>,
}

impl Driver {
    /// Returns turns a second, and each acknowledgement's time in microseconds.
    async fn saturate(&mut self, time: Duration) -> Result<(f64, Vec<f64>)> {
        let (start, mut sent, mut acknowledgements) = (Instant::now(), HashMap::new(), Vec::new());
        for (session, turn) in &self.turns {
            sent.insert(session.clone(), Instant::now());
            self.socket.say(session, &load::prompt(*turn)).await?;
        }
        let (mut active, mut answered) = (self.turns.len(), 0);
        while active > 0 {
            let frame = self.socket.next().await?;
            if let Some(at) = frame["id"].as_str().and_then(|session| sent.remove(session)) {
                acknowledgements.push(micros_since(at));
            } else if let Some((session, text)) = Socket::reply(&frame) {
                let turn = self.turns.get_mut(session).ok_or("a reply in an unknown session")?;
                load::check(*turn, Some(text))?;
                (*turn, answered) = (*turn + 1, answered + 1);
                if start.elapsed() < time {
                    sent.insert(session.into(), Instant::now());
                    self.socket.say(session, &load::prompt(*turn)).await?;
                } else {
                    active -= 1;
                }
            }
        }
        match acknowledgements.len() == answered {
            true => Ok((answered as f64 / start.elapsed().as_secs_f64(), acknowledgements)),
            false => Err("a turn was answered before it was acknowledged".into()),
        }
    }
}

/// Starts OpenClaw with nothing that would reach the network or take turns of its own.
fn openclaw(home: &Path, address: SocketAddr, mock: &Mock) -> Result<Process> {
    let model = json!({ "id": "mock", "name": "mock", "contextWindow": 200_000 });
    let provider = json!({
        "baseUrl": mock.url(),
        "apiKey": "none",
        "api": "openai-completions",
        "models": [model],
    });
    let config = json!({
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": address.port(),
            "auth": { "mode": "token", "token": TOKEN },
            "controlUi": { "enabled": false },
        },
        "models": {
            "mode": "replace",
            "providers": { "mock": provider },
            "catalogRefresh": { "enabled": false },
        },
        "agents": {
            "defaults": {
                "model": { "primary": "mock/mock" },
                "utilityModel": "",
                "maxConcurrent": SESSIONS,
                "skipBootstrap": true,
                "heartbeat": { "every": "0m" },
            },
        },
        "update": { "checkOnStart": false },
        "telemetry": { "enabled": false },
        "discovery": { "mdns": { "mode": "off" } },
        "browser": { "enabled": false },
        "cron": { "enabled": false },
        "plugins": { "enabled": false },
        "logging": { "level": "warn", "consoleLevel": "warn", "file": home.join("file.log") },
    });
    std::fs::write(home.join("openclaw.json"), config.to_string())?;
    let mut command = isolated(peers::node("openclaw/openclaw.mjs")?, home);
    command.args(["gateway", "run"]).env("OPENCLAW_CONFIG_PATH", home.join("openclaw.json"));
    for switch in ["OFFLINE", "NO_AUTO_UPDATE", "DISABLE_BONJOUR", "NO_RESPAWN", "SKIP_CHANNELS"] {
        command.env(format!("OPENCLAW_{switch}"), "1");
    }
    Process::start(&mut command, home.join("openclaw.log"))
}
