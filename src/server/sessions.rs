//! The routes about whole sessions.

use actix_web::web::{Json, Path, Query};

use super::{
    access::Admitted,
    answer::NoContent,
    body::{Body, OnBehalf},
    failure::{Answer, Failure},
};
use crate::types::{Page, Paging, SessionSummary, SessionView, Stopped, TranscriptEntry};

pub(super) async fn list(handle: Admitted, paging: Query<Paging>) -> Answer<Page<SessionSummary>> {
    Ok(Json(handle.sessions(*paging).await?))
}

pub(super) async fn conversations(
    handle: Admitted,
    paging: Query<Paging>,
) -> Answer<Page<SessionSummary>> {
    Ok(Json(handle.conversations(*paging).await?))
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
) -> Result<NoContent, Failure> {
    by.narrow(&handle)?.delete_session(&*key).await?;
    Ok(NoContent)
}
