//! The routes about cron jobs.

use actix_web::web::{Json, Path, Query};

use super::{
    access::Admitted,
    answer::{Accepted, Created, NoContent},
    body::{Body, OnBehalf},
    failure::{Answer, Failure},
};
use crate::types::{JobRecord, JobRun, NewJob, Page, Paging, TaskRecord};

pub(super) async fn add(
    handle: Admitted,
    key: Path<String>,
    Body(job): Body<NewJob>,
) -> Result<Created<JobRecord>, Failure> {
    Ok(Created(handle.add_job(&*key, job).await?))
}

pub(super) async fn list(handle: Admitted, paging: Query<Paging>) -> Answer<Page<JobRecord>> {
    Ok(Json(handle.jobs(*paging).await?))
}

pub(super) async fn show(handle: Admitted, id: Path<String>) -> Answer<JobRecord> {
    Ok(Json(handle.job(&*id).await?))
}

pub(super) async fn runs(
    handle: Admitted,
    id: Path<String>,
    paging: Query<Paging>,
) -> Answer<Page<JobRun>> {
    Ok(Json(handle.job_runs(&*id, *paging).await?))
}

pub(super) async fn run(
    handle: Admitted,
    id: Path<String>,
    Body(by): Body<OnBehalf>,
) -> Result<Accepted<TaskRecord>, Failure> {
    Ok(Accepted(by.narrow(&handle)?.run_job(&*id).await?))
}

pub(super) async fn remove(
    handle: Admitted,
    id: Path<String>,
    Body(by): Body<OnBehalf>,
) -> Result<NoContent, Failure> {
    by.narrow(&handle)?.remove_job(&*id).await?;
    Ok(NoContent)
}
