//! The three ways to reach a state directory, behind one type, so each command is written once.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream::LocalBoxStream};
use reqwest::Method;

use super::{
    client::{self, Client},
    signals::Signals,
    subagents,
};
use crate::{
    budget,
    config::{Config, OnRestart},
    server::follow::{News, follow},
    service::{Builder, Handle},
    store::{self, Reader},
    types::{
        Cancelled, Confinement, Error, Event, InputId, InputRecord, LaneName, LaneView, NewInput,
        Page, Paging, Receipt, ServiceView, SessionKey, SessionSummary, SessionView, Stopped,
        TranscriptEntry, time,
    },
};

pub(super) const NOT_RUNNING: &str =
    "no service is running; start `turnlane serve`, or use `turnlane chat`";

/// A session's events. It ends, or fails, when the service goes.
pub(super) type Events = LocalBoxStream<'static, Result<Arc<Event>>>;

pub(super) enum Service {
    /// A `turnlane serve`.
    Remote(Client),
    /// The system, running in this process.
    Embedded(Handle),
    /// The store as it was left, if there is one yet. Nothing is recovered or changed.
    Stored(Option<Reader>, Box<Config>),
}

impl Service {
    /// The running service, else its store.
    pub fn find(config: Config) -> Result<Self> {
        let directory = config.state_dir()?;
        Ok(match Client::find(directory.clone())? {
            Some(client) => Self::Remote(client),
            None => Self::Stored(store::open_for_reading(&directory)?, Box::new(config)),
        })
    }

    /// The running service, else one in this process, which must be [closed](Self::close).
    pub async fn find_or_embed(config: Config) -> Result<Self> {
        Self::find(config)?.embed().await
    }

    /// Like [`Self::find_or_embed`], for a command that changes one thing. It starts no run.
    pub async fn find_or_embed_briefly(mut config: Config) -> Result<Self> {
        (config.cron.enabled, config.heartbeat, config.starts_no_runs) = (false, None, true);
        Self::find_or_embed(config).await
    }

    /// Like [`Self::find_or_embed`], for a command that sees only its own turn to its end.
    pub async fn find_or_embed_for_a_turn(mut config: Config) -> Result<Self> {
        (config.cron.enabled, config.heartbeat) = (false, None);
        let service = Self::find(config)?;
        if let Self::Stored(Some(store), config) = &service {
            ensure!(
                config.queue.on_restart != OnRestart::Resume
                    || store.counts(Confinement::OPEN, time::unix_ms())?.waiting == 0,
                "inputs wait to resume, and this command would start them and then cut them off; \
                 start `turnlane serve` first"
            );
        }
        service.embed().await
    }

    async fn embed(self) -> Result<Self> {
        let Self::Stored(reader, config) = self else { return Ok(self) };
        drop(reader);
        let started = Builder::new(*config).start_on_thread().await;
        Ok(Self::Embedded(started.context("no service is listening, and none can start here")?))
    }

    /// Drains an embedded system. A signal cuts that short.
    pub async fn close(self) -> Result<()> {
        let Self::Embedded(handle) = self else { return Ok(()) };
        let mut signals = Signals::listen()?;
        // A system that has wound down has no store to read, and nothing to cut off.
        _ = subagents::warn_of_drain(&handle).await;
        tokio::select! {
            () = handle.shutdown() => Ok(()),
            fault = handle.fault() => Err(fault.into()),
            _ = signals.next() => bail!("the run was cut off"),
        }
    }

    /// Waits for a fault that ends an embedded system.
    pub async fn fault(&self) -> Error {
        match self {
            Self::Embedded(handle) => handle.fault().await,
            _ => std::future::pending().await,
        }
    }

    pub async fn status(&self) -> Result<ServiceView> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::GET, &["status"]).await?,
            Self::Embedded(handle) => handle.status().await?,
            Self::Stored(store, config) => {
                let counts = store
                    .as_ref()
                    .map(|store| store.counts(Confinement::OPEN, time::unix_ms()))
                    .transpose()?;
                ServiceView { lanes: unused_lanes(config), ..counts.unwrap_or_default() }
            }
        })
    }

    pub async fn sessions(&self, paging: Paging) -> Result<Page<SessionSummary>> {
        Ok(match self {
            Self::Remote(client) => client.page(&["sessions"], None, paging).await?,
            Self::Embedded(handle) => handle.sessions(paging).await?,
            Self::Stored(Some(store), _) => store.sessions(Confinement::OPEN, paging)?,
            Self::Stored(None, _) => Page { items: Vec::new(), next: None },
        })
    }

    pub async fn history(&self, key: &SessionKey, paging: Paging) -> Result<Page<TranscriptEntry>> {
        Ok(match self {
            Self::Remote(client) => {
                client.page(&["sessions", key.as_str(), "history"], None, paging).await?
            }
            Self::Embedded(handle) => handle.history(key, paging).await?,
            Self::Stored(Some(store), _) => store.history(key, paging)?,
            Self::Stored(None, _) => bail!(Error::no_session(key)),
        })
    }

    pub async fn open_inputs(
        &self,
        key: Option<&SessionKey>,
        paging: Paging,
    ) -> Result<Page<InputRecord>> {
        Ok(match self {
            Self::Remote(client) => client.page(&["inputs"], key, paging).await?,
            Self::Embedded(handle) => handle.open_inputs(key.map(AsRef::as_ref), paging).await?,
            Self::Stored(Some(store), _) => store.open_inputs(key, Confinement::OPEN, paging)?,
            Self::Stored(None, _) => Page { items: Vec::new(), next: None },
        })
    }

    pub async fn input(&self, key: &SessionKey, id: &InputId) -> Result<InputRecord> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::GET, &input_path(key, id)).await?,
            Self::Embedded(handle) => handle.input(key, id).await?,
            Self::Stored(Some(store), _) => store.input(key, id)?,
            Self::Stored(None, _) => bail!(Error::no_input(key, id)),
        })
    }

    pub async fn session(&self, key: &SessionKey) -> Result<SessionView> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::GET, &["sessions", key.as_str()]).await?,
            Self::Embedded(handle) => handle.session(key).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    /// The session's events from now on, or from just after the number `after`.
    pub async fn events(&self, key: &SessionKey, after: Option<u64>) -> Result<Events> {
        let event =
            |news| async { Ok(if let News::Event(event) = news { Some(event) } else { None }) };
        Ok(match self {
            Self::Remote(client) => client.events(key, after).await?.boxed_local(),
            Self::Embedded(handle) => follow(handle, Some(key.as_str()), after)?
                .err_into()
                .try_filter_map(event)
                .boxed_local(),
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub async fn submit(&self, key: &SessionKey, input: NewInput) -> Result<Receipt> {
        Ok(match self {
            Self::Remote(client) => {
                let path = ["sessions", key.as_str(), "messages"];
                client::read(client.request(Method::POST, &path, &[])?.json(&input)).await?
            }
            Self::Embedded(handle) if handle.is_remote(key) => {
                bail!(
                    "agent `{}` runs on remote workers; start `turnlane serve` for them to reach",
                    key.agent()
                )
            }
            Self::Embedded(handle) => handle.submit(key, input).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub async fn cancel(&self, key: &SessionKey, id: &InputId) -> Result<Cancelled> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::DELETE, &input_path(key, id)).await?,
            Self::Embedded(handle) => handle.cancel(key, id).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    /// Ends the run or the task that asks a question which nobody is left to answer.
    pub async fn stop_asker(&self, key: &SessionKey, question: &crate::Question) -> Result<()> {
        match (&question.task_id, self) {
            (None, _) => _ = self.cancel(key, &question.run_id.to_string().into()).await?,
            (Some(task), Self::Embedded(handle)) => _ = handle.cancel_task(task.as_str()).await?,
            // It goes on in the service, where someone else can answer.
            (Some(_), _) => {}
        }
        Ok(())
    }

    pub async fn stop(&self, key: &SessionKey) -> Result<Stopped> {
        Ok(match self {
            Self::Remote(client) => {
                client.call(Method::POST, &["sessions", key.as_str(), "abort"]).await?
            }
            Self::Embedded(handle) => handle.stop(key).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub async fn resend(&self, key: &SessionKey, id: &InputId) -> Result<Receipt> {
        Ok(match self {
            Self::Remote(client) => {
                let path = [&input_path(key, id)[..], &["resend"]].concat();
                client.call(Method::POST, &path).await?
            }
            Self::Embedded(handle) => handle.resend(key, id).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub async fn resend_all(
        &self,
        key: Option<&SessionKey>,
        paging: Paging,
    ) -> Result<Page<Receipt>> {
        Ok(match self {
            Self::Remote(client) => {
                let query = [&[client::within(key)][..], &client::place(paging)].concat();
                client::read(client.request(Method::POST, &["inputs", "resend"], &query)?).await?
            }
            Self::Embedded(handle) => handle.resend_all(key.map(AsRef::as_ref), paging).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub async fn delete_session(&self, key: &SessionKey) -> Result<()> {
        match self {
            Self::Remote(client) => {
                let path = ["sessions", key.as_str()];
                client::send(client.request(Method::DELETE, &path, &[])?).await.map(drop)
            }
            Self::Embedded(handle) => Ok(handle.delete_session(key).await?),
            Self::Stored(..) => bail!(NOT_RUNNING),
        }
    }
}

/// Reads a list to its end, or until it has `limit` items.
pub(super) async fn pages<T>(
    limit: Option<NonZeroUsize>,
    read: impl AsyncFn(Paging) -> Result<Page<T>>,
) -> Result<Vec<Vec<T>>> {
    let mut wanted = limit.map_or(usize::MAX, NonZeroUsize::get);
    let (mut pages, mut cursor) = (Vec::new(), None);
    loop {
        let page = read(Paging { cursor, limit: Some(wanted.min(Paging::MAX)) }).await?;
        (cursor, wanted) = (page.next, wanted.saturating_sub(page.items.len()));
        pages.push(page.items);
        if cursor.is_none() || wanted == 0 {
            return Ok(pages);
        }
    }
}

fn input_path<'a>(key: &'a SessionKey, id: &'a InputId) -> [&'a str; 4] {
    ["sessions", key.as_str(), "inputs", id.as_str()]
}

/// The lanes that a service would start with.
fn unused_lanes(config: &Config) -> Vec<LaneView> {
    let unused =
        |name, slots, per_tenant| LaneView { name, slots, per_tenant, active: 0, waiting: 0 };
    let names = config.lanes.keys().cloned().chain([LaneName::default()]);
    let lanes = std::collections::BTreeSet::from_iter(names).into_iter().map(|name| {
        let limit = config.lane_limit(&name);
        unused(name, limit.slots.get(), limit.per_tenant.map(NonZeroUsize::get))
    });
    lanes.chain([unused(LaneName::background(), budget::SLOTS, None)]).collect()
}
