//! Calls the running service over HTTP.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{Stream, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use sse_stream::SseByteStream;

use super::contact;
use crate::types::{Event, Page, Paging, SessionKey, check_name};

/// Well above the pause between an event stream's keep-alive comments.
const SILENCE: Duration = Duration::from_mins(1);

const TOKEN_FIX: &str = "set TURNLANE_TOKEN to the token that the service was started with";

pub(super) struct Client {
    http: reqwest::Client,
    directory: PathBuf,
}

impl Client {
    /// A client, if a service listens for `directory`.
    pub fn find(directory: PathBuf) -> Result<Option<Self>> {
        if contact::address(&directory)?.is_none() {
            return Ok(None);
        }
        // The token goes to the service and nowhere else. That is plain HTTP, so it needs no roots.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .read_timeout(SILENCE)
            .build()?;
        Ok(Some(Self { http, directory }))
    }

    /// It is looked up for each request: the service may have gone, and its port to a stranger.
    pub fn address(&self) -> Result<SocketAddr> {
        contact::address(&self.directory)?.context("the service has stopped")
    }

    pub fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, Option<String>)],
    ) -> Result<RequestBuilder> {
        let mut url = Url::parse(&format!("http://{}/v1", self.address()?))?;
        for segment in path {
            // A URL would drop or resolve these, and so name something else.
            check_name("the id", segment)?;
            ensure!(!matches!(*segment, "." | ".."), "`{segment}` cannot be part of a URL");
        }
        url.path_segments_mut().expect("an HTTP URL has a path").extend(path);
        let given = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        url.query_pairs_mut().extend_pairs(given);
        let token = contact::token(&self.directory)?.context(TOKEN_FIX)?;
        Ok(self.http.request(method, url).bearer_auth(token.secret()))
    }

    pub async fn check_health(&self) -> Result<()> {
        send(self.http.get(format!("http://{}/healthz", self.address()?))).await.map(drop)
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &[&str]) -> Result<T> {
        read(self.request(method, path, &[])?).await
    }

    pub async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        session: Option<&SessionKey>,
        paging: Paging,
    ) -> Result<Page<T>> {
        self.filtered_page(path, &[within(session)], paging).await
    }

    pub async fn filtered_page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &[(&str, Option<String>)],
        paging: Paging,
    ) -> Result<Page<T>> {
        read(self.request(Method::GET, path, &[filter, &place(paging)].concat())?).await
    }

    pub async fn events(
        &self,
        session: &SessionKey,
        after: Option<u64>,
    ) -> Result<impl Stream<Item = Result<Arc<Event>>> + use<>> {
        let mut request = self.request(Method::GET, &["events"], &[within(Some(session))])?;
        if let Some(seq) = after {
            request = request.header("last-event-id", seq);
        }
        let frames = SseByteStream::new(send(request).await?.bytes_stream()).err_into();
        Ok(frames.try_filter_map(|frame| async move {
            let data = frame.data.filter(|_| frame.event.is_none());
            Ok(data.map(|data| serde_json::from_str(&data)).transpose()?)
        }))
    }
}

pub(super) fn within(session: Option<&SessionKey>) -> (&'static str, Option<String>) {
    ("session", session.map(ToString::to_string))
}

pub(super) fn place(paging: Paging) -> [(&'static str, Option<String>); 2] {
    [
        ("cursor", paging.cursor.map(|cursor| cursor.to_string())),
        ("limit", paging.limit.map(|limit| limit.to_string())),
    ]
}

pub(super) async fn read<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    send(request).await?.json().await.context("cannot read the service's answer")
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response> {
    #[derive(Deserialize)]
    struct Refusal {
        error: Cause,
    }
    #[derive(Deserialize)]
    struct Cause {
        message: String,
    }

    let response = request.send().await.context("the service did not answer")?;
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED => bail!("the service refused the token; {TOKEN_FIX}"),
        status => Err(match response.json::<Refusal>().await {
            Ok(refusal) => anyhow!(refusal.error.message),
            Err(_) => anyhow!("the service answered {status}"),
        }),
    }
}
