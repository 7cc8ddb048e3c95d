//! The routes about whole sessions, and about the service.

use actix_web::{
    HttpResponse,
    web::{Json, Path, Query},
};

use super::{
    access::Admitted,
    body::{Body, OnBehalf},
    failure::{Answer, Failure},
};
use crate::types::{
    LaneView, Page, Paging, ServiceView, SessionSummary, SessionView, Stopped, TranscriptEntry,
};

pub(super) async fn list(handle: Admitted, paging: Query<Paging>) -> Answer<Page<SessionSummary>> {
    Ok(Json(handle.sessions(*paging).await?))
}

pub(super) async fn show(handle: Admitted, key: Path<String>) -> Answer<SessionView> {
    Ok(Json(handle.session(&*key).await?))
}

pub(super) async fn history(
    handle: Admitted,
    key: Path<String>,
    paging: Query<Paging>,
) -> Answer<Page<TranscriptEntry>> {
    Ok(Json(handle.history(&*key, *paging).await?))
}

pub(super) async fn abort(
    handle: Admitted,
    key: Path<String>,
    Body(by): Body<OnBehalf>,
) -> Answer<Stopped> {
    Ok(Json(by.narrow(&handle)?.stop(&*key).await?))
}

pub(super) async fn delete(
    handle: Admitted,
    key: Path<String>,
    Body(by): Body<OnBehalf>,
) -> Result<HttpResponse, Failure> {
    by.narrow(&handle)?.delete_session(&*key).await?;
    Ok(HttpResponse::NoContent().finish())
}

pub(super) async fn lanes(handle: Admitted) -> Json<Page<LaneView>> {
    Json(Page { items: handle.lanes().await, next: None })
}

pub(super) async fn status(handle: Admitted) -> Answer<ServiceView> {
    Ok(Json(handle.status().await?))
}
