//! `turnlane cron`.

use anyhow::{Result, bail};
use reqwest::Method;

use super::{
    args::{AddJob, CronCommand, Listing},
    client, output,
    service::{NOT_RUNNING, Service, pages},
};
use crate::{
    config::Config,
    types::{
        Confinement, Error, JobId, JobRecord, JobRun, NewInput, NewJob, Page, Paging, Route,
        Schedule, SessionKey, TaskRecord, text, time,
    },
};

pub(super) async fn run(config: Config, command: CronCommand) -> Result<()> {
    match command {
        CronCommand::Add(arguments) => add(config, *arguments).await,
        CronCommand::List(listing) => list(&Service::find(config)?, listing).await,
        CronCommand::History { id, listing } => {
            history(&Service::find(config)?, &id, listing).await
        }
        CronCommand::Run { id, format } => match Service::find(config)?.run_job(&id).await? {
            task if format.json => output::json(&task),
            task => output::line(&format!("Started job `{id}` as task {}.", task.task_id)),
        },
        CronCommand::Remove { id } => {
            let service = Service::find_or_embed_briefly(config).await?;
            service.remove_job(&id).await.and(service.close().await)?;
            output::line(&format!("Removed job `{id}`."))
        }
    }
}

async fn add(config: Config, arguments: AddJob) -> Result<()> {
    let AddJob { id, at, every, cron, zone, isolated, notify, timeout, .. } = arguments;
    let route =
        Route::new(arguments.channel.unwrap_or_default(), arguments.peer.unwrap_or_default());
    let input = NewInput::new(arguments.message).route(route);
    let new = NewJob { input, id, at, every, cron, zone, isolated, notify, timeout };
    let service = Service::find_or_embed_briefly(config).await?;
    let is_served = matches!(service, Service::Remote(_));
    let added = service.add_job(&arguments.session.key, new).await;
    let job = service.close().await.and(added)?;
    if !is_served {
        output::aside("note: no service is running; jobs run under `turnlane serve` or `chat`");
    }
    if arguments.format.json {
        return output::json(&job);
    }
    output::line(&format!("Added job `{}`. It is first due at {}.", job.job_id, next(&job)))
}

async fn list(service: &Service, Listing { limit, format }: Listing) -> Result<()> {
    let jobs = pages(limit, async |paging| service.jobs(paging).await).await?.concat();
    let header = ["JOB", "SCHEDULE", "SESSION", "NEXT", "LAST", "MESSAGE"];
    output::list(format, &jobs, "No jobs.", header, |job| {
        let schedule = match &job.schedule {
            Schedule::At { .. } => "once".into(),
            Schedule::Every { every } => format!("every {}", humantime::format_duration(*every)),
            Schedule::Cron { cron, zone } => format!("{cron} ({zone})"),
        };
        let last = match (&job.active_task_id, job.last_status) {
            (Some(_), _) => "active",
            (None, status) => status.map_or("-", |status| status.as_str()),
        };
        let session = job.session.short();
        let session = if job.isolated { format!("{session} (isolated)") } else { session.into() };
        [
            job.job_id.to_string(),
            schedule,
            session,
            next(job),
            last.into(),
            text::line(&job.text, 40),
        ]
    })
}

async fn history(service: &Service, id: &JobId, Listing { limit, format }: Listing) -> Result<()> {
    let runs = pages(limit, async |paging| service.job_runs(id, paging).await).await?.concat();
    output::list(format, &runs, "No runs.", ["ENDED", "STATUS", "TOOK", "TASK", "RESULT"], |run| {
        let took = run.started_at.map(|start| (run.ended_at - start).max(0) as f64 / 1000.0);
        let detail = run.error.as_ref().or(run.result.as_ref());
        [
            output::time(run.ended_at),
            run.status.to_string(),
            took.map_or("-".into(), |seconds| format!("{seconds:.1}s")),
            run.task_id.to_string(),
            detail.map_or("-".into(), |detail| text::line(detail, 60)),
        ]
    })
}

fn next(job: &JobRecord) -> String {
    job.next_run_at.map_or("-".into(), output::time)
}

impl Service {
    async fn add_job(&self, key: &SessionKey, job: NewJob) -> Result<JobRecord> {
        Ok(match self {
            Self::Remote(client) => {
                let path = ["sessions", key.as_str(), "cron"];
                client::read(client.request(Method::POST, &path, &[])?.json(&job)).await?
            }
            Self::Embedded(handle) => handle.add_job(key, job).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    async fn jobs(&self, paging: Paging) -> Result<Page<JobRecord>> {
        Ok(match self {
            Self::Remote(client) => client.page(&["cron"], None, paging).await?,
            Self::Embedded(handle) => handle.jobs(paging).await?,
            Self::Stored(Some(store), _) => {
                store.view(time::unix_ms(), |tx| Ok(tx.jobs(Confinement::OPEN, paging)?))?
            }
            Self::Stored(None, _) => Page { items: Vec::new(), next: None },
        })
    }

    async fn job_runs(&self, id: &JobId, paging: Paging) -> Result<Page<JobRun>> {
        Ok(match self {
            Self::Remote(client) => {
                client.page(&["cron", id.as_str(), "runs"], None, paging).await?
            }
            Self::Embedded(handle) => handle.job_runs(id, paging).await?,
            Self::Stored(Some(store), _) => {
                store.view(time::unix_ms(), |tx| tx.job_runs(id, Confinement::OPEN, paging))?
            }
            Self::Stored(None, _) => bail!(Error::no_job(id)),
        })
    }

    async fn run_job(&self, id: &JobId) -> Result<TaskRecord> {
        Ok(match self {
            Self::Remote(client) => {
                client.call(Method::POST, &["cron", id.as_str(), "runs"]).await?
            }
            Self::Embedded(handle) => handle.run_job(id).await?,
            Self::Stored(..) => {
                bail!("no service is running to run the job; start `turnlane serve`")
            }
        })
    }

    async fn remove_job(&self, id: &JobId) -> Result<()> {
        match self {
            Self::Remote(client) => {
                let request = client.request(Method::DELETE, &["cron", id.as_str()], &[])?;
                client::send(request).await.map(drop)
            }
            Self::Embedded(handle) => Ok(handle.remove_job(id).await?),
            Self::Stored(..) => bail!(NOT_RUNNING),
        }
    }
}
