//! The routes about the service as a whole.

use std::num::NonZeroUsize;

use actix_web::{
    HttpRequest, HttpResponse,
    web::{Json, Path, Query},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Api,
    access::Admitted,
    answer::NoContent,
    body::Body,
    failure::{Answer, Failure},
};
use crate::{
    config::LaneLimit,
    types::{Activity, LaneView, Page, Paging, ServiceView, time},
};

#[derive(Serialize, JsonSchema)]
pub(super) struct Readiness {
    /// `ok`.
    status: &'static str,
}

pub(super) async fn health(request: HttpRequest) -> Answer<Readiness> {
    Api::of(&request).handle.check_health().await.map_err(Failure::unhealthy)?;
    Ok(Json(Readiness { status: "ok" }))
}

pub(super) async fn metrics(handle: Admitted) -> Result<HttpResponse, Failure> {
    let media_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(HttpResponse::Ok().content_type(media_type).body(handle.metrics().await?))
}

pub(super) async fn status(handle: Admitted) -> Answer<ServiceView> {
    Ok(Json(handle.status().await?))
}

pub(super) async fn lanes(handle: Admitted, paging: Query<Paging>) -> Json<Page<LaneView>> {
    Json(Page::of(handle.lanes().await, *paging))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Lately {
    /// How far back the ended runs go, such as `90s`. The default is `5m`.
    window: Option<String>,
}

pub(super) async fn activity(handle: Admitted, lately: Query<Lately>) -> Answer<Activity> {
    let window = time::parse_duration(lately.window.as_deref().unwrap_or("5m"))?;
    Ok(Json(handle.activity(window).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct NewLimit {
    /// How many runs may be active.
    slots: NonZeroUsize,
    /// How many of them may be one tenant's.
    per_tenant: Option<NonZeroUsize>,
}

pub(super) async fn set_lane_limit(
    handle: Admitted,
    name: Path<String>,
    Body(NewLimit { slots, per_tenant }): Body<NewLimit>,
) -> Result<NoContent, Failure> {
    handle.set_lane_limit(&*name, LaneLimit { slots, per_tenant })?;
    Ok(NoContent)
}
