//! Cron jobs.

use super::Handle;
use crate::types::{Error, JobId, JobRecord, JobRun, NewJob, Page, Paging, TaskRecord};

/// Cron jobs. An owner may run or remove its own; an admin any.
impl Handle {
    /// Stores a job for `session`. Each of its runs has this handle's authority.
    pub async fn add_job(&self, session: impl AsRef<str>, job: NewJob) -> Result<JobRecord, Error> {
        let key = self.key(session.as_ref())?;
        self.service.scheduler.add(key, &self.caller, job).await
    }

    /// One job.
    pub async fn job(&self, id: impl Into<JobId>) -> Result<JobRecord, Error> {
        let id = id.into();
        self.view(move |tx, within| Ok(tx.find_job(&id, within)?.record)).await
    }

    /// The jobs, newest first.
    pub async fn jobs(&self, paging: Paging) -> Result<Page<JobRecord>, Error> {
        self.view(move |tx, within| Ok(tx.jobs(within, paging)?)).await
    }

    /// A job's ended runs, newest first. `cron.history` of them are kept.
    pub async fn job_runs(
        &self,
        id: impl Into<JobId>,
        paging: Paging,
    ) -> Result<Page<JobRun>, Error> {
        let id = id.into();
        self.view(move |tx, within| tx.job_runs(&id, within, paging)).await
    }

    /// Starts a run now, and returns its task at once. A job that is running is a conflict.
    pub async fn run_job(&self, id: impl Into<JobId>) -> Result<TaskRecord, Error> {
        self.service.scheduler.run_now(id.into(), &self.caller).await
    }

    /// Removes a job with its history. A run that is under way is cancelled, and waited for.
    pub async fn remove_job(&self, id: impl Into<JobId>) -> Result<(), Error> {
        self.service.scheduler.remove(id.into(), &self.caller).await
    }
}
