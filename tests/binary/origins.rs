//! What a browser would send for a page, the service's own or another's.

use actix_web::{
    App,
    test::{TestRequest, call_service, init_service},
};
use turnlane::{Authority, Builder, server};

use crate::support::Site;

#[tokio::test]
async fn a_foreign_page_is_refused_even_with_the_token() {
    let site = Site::with("server.allowed_origins = ['https://Agent.example:443/']");
    let server = site.serve().await;
    let (host, own) = (&*server.address, format!("http://{}", server.address));
    for (host, header, value, is_allowed) in [
        (host, "Origin", &*own, true),
        ("localhost:8000", "Origin", "http://localhost:8000", true),
        ("[::1]:8000", "Origin", "http://[::1]:8000", true),
        (host, "Origin", "https://agent.example", true),
        ("agent.example", "Origin", "https://agent.example", true),
        ("turnlane.internal", "User-Agent", "a program", true),
        (host, "Sec-Fetch-Site", "same-origin", true),
        (host, "Origin", "https://other.example", false),
        (host, "Origin", "http://agent.example", false),
        (host, "Origin", "https://agent.example.other.example", false),
        (host, "Origin", "http://127.0.0.1:1", false),
        (host, "Origin", "null", false),
        ("rebound.example:18700", "Origin", "http://rebound.example:18700", false),
        (host, "Sec-Fetch-Site", "cross-site", false),
    ] {
        let upgrade = server
            .request("GET /")
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
        let abort = server.request("POST /v1/sessions/s/abort");
        for request in [server.request("GET /v1/status"), abort, upgrade] {
            let response = request.header("Host", host).header(header, value).send().await.unwrap();
            assert_eq!(response.status() != 403, is_allowed, "{host} {value}: {response:?}");
        }
    }
}

#[actix_web::test]
async fn a_name_that_points_at_loopback_gets_nothing_from_a_host_that_trusts_everyone() {
    let state = tempfile::tempdir().unwrap();
    let config = "server.allowed_origins = ['https://agent.example']".parse().unwrap();
    let handle = Builder::new(config).state_dir(state.path()).start().await.unwrap();
    let api = server::Api::new(handle.clone(), |_| Some(Authority::admin()));
    let app = init_service(App::new().service(api.scope(""))).await;
    for (host, status) in [("localhost:80", 200), ("agent.example", 200), ("other.example", 403)] {
        let request = TestRequest::get().uri("/v1/sessions").insert_header(("Host", host));
        assert_eq!(call_service(&app, request.to_request()).await.status(), status, "{host}");
    }
    handle.shutdown().await;
}
