//! An OpenAI-compatible server that answers at once, and notes the sizes of the requests.

use std::{net::SocketAddr, sync::Arc};

use actix_web::{App, HttpResponse, HttpServer, dev::ServerHandle, web};
use parking_lot::Mutex;
use serde_json::json;

use crate::{load, measure::Result};

pub struct Mock {
    address: SocketAddr,
    sizes: Arc<Mutex<Vec<f64>>>,
    server: ServerHandle,
}

impl Mock {
    pub fn start() -> Result<Self> {
        let sizes = Arc::<Mutex<Vec<f64>>>::default();
        let data = web::Data::from(sizes.clone());
        let app = move || {
            let app = App::new().app_data(data.clone()).app_data(web::PayloadConfig::new(1 << 24));
            app.route("/v1/chat/completions", web::post().to(complete))
        };
        let server = HttpServer::new(app).workers(1).disable_signals().tcp_nodelay(true);
        let server = server.keep_alive(std::time::Duration::from_mins(10)).bind("127.0.0.1:0")?;
        let (address, running) = (server.addrs()[0], server.run());
        let server = running.handle();
        actix_rt::spawn(running);
        Ok(Self { address, sizes, server })
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The line of turnlane's configuration that chooses it.
    pub fn setting(&self) -> String {
        format!("model = {{ base_url = '{}', name = 'mock' }}", self.url())
    }

    /// The size in bytes of each request since the last call.
    pub fn take_sizes(&self) -> Vec<f64> {
        std::mem::take(&mut self.sizes.lock())
    }

    pub async fn stop(self) {
        self.server.stop(false).await;
    }
}

/// OpenClaw puts text of its own around and after a message, so this looks for the last prompt.
async fn complete(sizes: web::Data<Mutex<Vec<f64>>>, request: String) -> HttpResponse {
    sizes.lock().push(request.len() as f64);
    let prompt = request.rmatch_indices("Message ").find_map(|(at, word)| {
        let turn = request[at + word.len()..].split_once(':')?.0.parse().ok()?;
        Some(load::prompt(turn)).filter(|prompt| request[at..].starts_with(prompt))
    });
    let Some(prompt) = prompt else { return HttpResponse::BadRequest().body("no prompt") };
    let delta = json!({ "role": "assistant", "content": load::reply(&prompt) });
    let chunk = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": "stop" }] });
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .body(format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
