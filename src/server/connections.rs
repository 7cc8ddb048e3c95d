//! The service's own HTTP server, with the limits that are about connections and not requests.

use std::{any::Any, io, net::SocketAddr, sync::Arc, time::Duration};

use actix_web::{
    App, HttpServer, ResponseError,
    body::MessageBody,
    dev::{Extensions, Server, ServiceRequest, ServiceResponse},
    http::ConnectionType,
    middleware::{Next, from_fn},
    rt::net::TcpStream,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::sync::Semaphore;

use super::{Api, Failure};
use crate::types::Error;

/// Longer than a proxy keeps an idle connection, so that it is never this end that races a request.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// So many connections past the limit are taken in to be refused. Any more wait to be accepted.
const REFUSING: usize = 256;
/// File descriptors for the store, models, channels and child processes.
const OTHER_FILES: usize = 1024;

/// Marks a connection that came when this many were open.
struct Full(usize);

impl Api {
    /// Serves every route on `address`, and says which port it got. It leaves signals, and how
    /// long open requests may go on after a stop, to the caller.
    pub(crate) fn listen(&self, address: SocketAddr) -> io::Result<(Server, SocketAddr)> {
        let limits = self.handle.config().limits;
        let limit = limits.connections.min(Semaphore::MAX_PERMITS);
        if let Err(error) = allow_files(limit + REFUSING + OTHER_FILES) {
            tracing::warn!(%error, "cannot allow enough open files for `limits.connections`");
        }
        let (api, places) = (self.clone(), Arc::new(Semaphore::new(limit)));
        let handle = self.handle.clone();
        let connected = move |socket: &dyn Any, data: &mut Extensions| {
            match places.clone().try_acquire_owned() {
                Ok(place) => _ = data.insert(place),
                Err(_) => _ = data.insert(Full(limit)),
            }
            let timeout = handle.config().limits.client_timeout;
            if let Some(Err(error)) = socket.downcast_ref().map(|it| close_if_stalled(it, timeout))
            {
                tracing::debug!(%error, "cannot set a connection's timeouts");
            }
        };
        let workers = std::thread::available_parallelism()?.get();
        let app = move || App::new().wrap(from_fn(refuse_if_full)).service(api.scope(""));
        let server = HttpServer::new(app)
            .on_connect(connected)
            .workers(workers)
            .max_connections((limit + REFUSING).div_ceil(workers))
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(limits.client_timeout)
            // Otherwise a request that waits would outlive a client that has hung up.
            .h1_allow_half_closed(false)
            .tcp_nodelay(true)
            .disable_signals()
            .shutdown_timeout(u32::MAX.into())
            .bind(address)?;
        let bound = server.addrs().first().copied().unwrap_or(address);
        Ok((server.run(), bound))
    }
}

/// Has the kernel end a connection whose peer has taken nothing for `timeout`, or has vanished.
/// Only the kernel can: nothing polls a response while its socket is full.
fn close_if_stalled(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    let socket = SockRef::from(socket);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(timeout.min(Duration::from_hours(24))))?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(timeout.clamp(KEEP_ALIVE, KEEP_ALIVE * 8)),
    )
}

/// Raises the soft limit on open files, which is commonly 1,024, as far as needed and allowed.
fn allow_files(needed: usize) -> io::Result<()> {
    let (files, needed) = (getrlimit(Resource::Nofile), needed as u64);
    let allowed = files.maximum.map_or(needed, |maximum| maximum.min(needed));
    if files.current.is_some_and(|current| current < allowed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..files })?;
    }
    if allowed < needed {
        return Err(io::Error::other(format!("it needs {needed}, and `ulimit -Hn` is {allowed}")));
    }
    Ok(())
}

async fn refuse_if_full(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let Some(Full(limit)) = request.conn_data() else {
        return Ok(next.call(request).await?.map_into_boxed_body());
    };
    let full = Error::Overloaded { limit: *limit, setting: "limits.connections" };
    let mut response = Failure::from(full).error_response();
    response.head_mut().set_connection_type(ConnectionType::Close);
    Ok(request.into_response(response))
}
