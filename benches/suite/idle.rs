//! What the real binary uses while it has sessions and clients, and nothing to do.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::Value;

use crate::{
    clients::{Connection, Events, Socket, Worker},
    load,
    measure::{Result, Target, state},
    mock::Mock,
    process::patiently,
    site::Site,
};

const SESSIONS: usize = 1000;
/// Of each kind: event streams, gateway sockets and waiting workers.
const CLIENTS: usize = 20;
/// Every timer that keeps a connection alive fires in this time.
const TIME: Duration = Duration::from_secs(31);
/// A session's timer fires once more after its last turn. This brings that forward from 30 s.
const WATCHDOG: &str = "watchdog.interval = '1s'";

pub fn run() -> Result {
    patiently(async {
        let mock = Mock::start()?;
        let site = Site::new(&format!("{}\n{WATCHDOG}", mock.setting()))?;
        let mut service = site.serve()?;
        service.listening(site.address).await?;
        let mut connection = Connection::open(site.address).await?;
        for key in (0..SESSIONS).map(load::key) {
            connection.ask(&format!("POST /v1/sessions/{key}/messages?wait=true"), 0).await?;
        }

        let listen = async |client| -> Result {
            let mut events = Events::open(site.address, &load::key(client), None).await?;
            let mut socket = Socket::open(site.address).await?;
            let mut worker = Worker::connect(site.address).await?;
            let ticks = async {
                loop {
                    socket.next().await?;
                }
            };
            tokio::select! {
                event = events.next() => Err(format!("an event while idle: {:?}", event?).into()),
                run = worker.next_run() => Err(format!("a run of {}", run?.session).into()),
                closed = ticks => closed,
            }
        };
        let watch = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            service.cpu_share(TIME).await
        };
        let share = tokio::select! {
            share = watch => share?,
            Err(error) = try_join_all((0..CLIENTS).map(listen)) => return Err(error),
        };
        if connection.json::<Value>("GET /v1/status", "").await?["liveSessions"] != SESSIONS {
            return Err("some sessions were evicted".into());
        }
        println!(" {SESSIONS} live sessions, {CLIENTS} each of streams, sockets and workers");
        state("CPU, % of a core", 100.0 * share, Target::AtMost(0.1));
        state("resident, MiB", service.resident()?, Target::None);
        mock.stop().await;
        Ok(())
    })
}
