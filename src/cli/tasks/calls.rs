//! The ledger's operations, on each of the three ways to reach it.

use anyhow::{Result, bail};
use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        client,
        service::{NOT_RUNNING, Service},
    },
    ledger::Tally,
    server::flows::FlowWithTasks,
    tasks::Survey,
    types::{
        Audit, AuditFilter, Confinement, FlowRecord, FlowStatus, Maintenance, NotifyPolicy, Page,
        Paging, TaskFilter, TaskRecord, text, time::unix_ms,
    },
};

/// A change to one task.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Cancel,
    Notify(NotifyPolicy),
    Retry,
    Dismiss,
}

impl Service {
    pub(super) async fn tasks(
        &self,
        filter: TaskFilter,
        paging: Paging,
    ) -> Result<Page<TaskRecord>> {
        Ok(match self {
            Self::Remote(client) => {
                let filter = [
                    param("runtime", filter.runtime),
                    param("status", filter.status),
                    ("agent", filter.agent),
                ];
                client.filtered_page(&["tasks"], &filter, paging).await?
            }
            Self::Embedded(handle) => handle.tasks(filter, paging).await?,
            Self::Stored(Some(store), _) => {
                store.view(unix_ms(), |tx| Ok(tx.tasks(filter, Confinement::OPEN, paging)?))?
            }
            Self::Stored(None, _) => Page { items: Vec::new(), next: None },
        })
    }

    pub(super) async fn task(&self, lookup: &str) -> Result<TaskRecord> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::GET, &["tasks", lookup]).await?,
            Self::Embedded(handle) => handle.task(lookup).await?,
            Self::Stored(Some(store), _) => {
                store.view(unix_ms(), |tx| tx.find_task(lookup, Confinement::OPEN))?.record
            }
            Self::Stored(None, _) => bail!(nothing_stored("task", lookup)),
        })
    }

    pub(super) async fn change_task(&self, lookup: &str, change: Change) -> Result<TaskRecord> {
        Ok(match self {
            Self::Remote(client) => {
                let (action, body) = match change {
                    Change::Cancel => ("cancel", json!({})),
                    Change::Notify(policy) => ("notify", json!({ "policy": policy })),
                    Change::Retry => ("retry", json!({})),
                    Change::Dismiss => ("dismiss", json!({})),
                };
                let request = client.request(Method::POST, &["tasks", lookup, action], &[])?;
                client::read(request.json(&body)).await?
            }
            Self::Embedded(handle) => match change {
                Change::Cancel => handle.cancel_task(lookup).await?,
                Change::Notify(policy) => handle.set_notify_policy(lookup, policy).await?,
                Change::Retry => handle.retry_delivery(lookup).await?,
                Change::Dismiss => handle.dismiss_delivery(lookup).await?,
            },
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub(super) async fn audit(&self, filter: AuditFilter) -> Result<Audit> {
        Ok(match self {
            Self::Remote(client) => {
                let AuditFilter { severity, code, limit } = filter;
                let query =
                    [param("severity", severity), param("code", code), param("limit", limit)];
                client::read(client.request(Method::GET, &["ledger", "audit"], &query)?).await?
            }
            Self::Embedded(handle) => handle.audit(filter).await?,
            Self::Stored(Some(store), _) => {
                store.view(unix_ms(), |tx| Ok(tx.audit(filter, Confinement::OPEN)?))?
            }
            Self::Stored(None, _) => Tally::new(filter).finish(),
        })
    }

    pub(super) async fn preview_maintenance(&self) -> Result<Maintenance> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::GET, &["ledger", "maintenance"]).await?,
            Self::Embedded(handle) => handle.preview_maintenance().await?,
            Self::Stored(Some(store), _) => {
                store.view(unix_ms(), |tx| Survey::take(tx, None, false))?.work
            }
            Self::Stored(None, _) => Maintenance::default(),
        })
    }

    pub(super) async fn maintain(&self) -> Result<Maintenance> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::POST, &["ledger", "maintenance"]).await?,
            Self::Embedded(handle) => handle.maintain().await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }

    pub(super) async fn flows(
        &self,
        status: Option<FlowStatus>,
        paging: Paging,
    ) -> Result<Page<FlowRecord>> {
        Ok(match self {
            Self::Remote(client) => {
                client.filtered_page(&["flows"], &[param("status", status)], paging).await?
            }
            Self::Embedded(handle) => handle.flows(status, paging).await?,
            Self::Stored(Some(store), _) => {
                store.view(unix_ms(), |tx| Ok(tx.flows(status, Confinement::OPEN, paging)?))?
            }
            Self::Stored(None, _) => Page { items: Vec::new(), next: None },
        })
    }

    /// A flow with all its tasks.
    pub(super) async fn flow(&self, lookup: &str) -> Result<FlowWithTasks> {
        let mut paging = Paging { cursor: None, limit: Some(Paging::MAX) };
        let mut whole = self.flow_page(lookup, paging).await?;
        while whole.next.is_some() {
            paging.cursor = whole.next;
            let earlier = self.flow_page(whole.flow.flow_id.as_str(), paging).await?;
            whole.tasks.splice(..0, earlier.tasks);
            whole.next = earlier.next;
        }
        Ok(whole)
    }

    async fn flow_page(&self, lookup: &str, paging: Paging) -> Result<FlowWithTasks> {
        Ok(match self {
            Self::Remote(client) => {
                client::read(client.request(
                    Method::GET,
                    &["flows", lookup],
                    &client::place(paging),
                )?)
                .await?
            }
            Self::Embedded(handle) => handle.flow(lookup, paging).await?.into(),
            Self::Stored(Some(store), _) => store
                .view(unix_ms(), |tx| tx.flow_with_tasks(lookup, Confinement::OPEN, paging))?
                .into(),
            Self::Stored(None, _) => bail!(nothing_stored("flow", lookup)),
        })
    }

    pub(super) async fn cancel_flow(&self, lookup: &str) -> Result<FlowRecord> {
        Ok(match self {
            Self::Remote(client) => client.call(Method::POST, &["flows", lookup, "cancel"]).await?,
            Self::Embedded(handle) => handle.cancel_flow(lookup).await?,
            Self::Stored(..) => bail!(NOT_RUNNING),
        })
    }
}

fn param(name: &str, value: Option<impl ToString>) -> (&str, Option<String>) {
    (name, value.map(|value| value.to_string()))
}

fn nothing_stored(what: &str, lookup: &str) -> String {
    format!("no {what} matches `{}`; the state directory has no store yet", text::line(lookup, 80))
}
