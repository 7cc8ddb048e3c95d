//! `chat.send` and `chat.abort`.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    events::{self, Closing},
    frame::Refusal,
    methods::{Call, Done},
    sessions,
};
use crate::{
    service::Handle,
    types::{
        Attachment, AttachmentSource, Disposition, Error, InputId, Mode, NewInput, Receipt, RunId,
        SessionKey, Wait,
    },
};

/// What `chat.send` and `agent` both take.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Send {
    pub session_key: Option<String>,
    agent_id: Option<String>,
    message: Arc<str>,
    idempotency_key: Option<InputId>,
    queue_mode: Option<Mode>,
    attachments: Option<Vec<File>>,
    /// `agent` counts in seconds, and `chat.send` in milliseconds.
    timeout: Option<u64>,
    timeout_ms: Option<u64>,
    #[serde(default)]
    suppress_command_interpretation: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    mime_type: String,
    file_name: Option<String>,
    content: Arc<str>,
}

impl Send {
    /// Submits the message, with whatever `base` says of it.
    pub async fn submit(self, call: Call<'_>, base: NewInput) -> Result<Receipt, Refusal> {
        let key = self.session_key.as_deref().unwrap_or(sessions::MAIN);
        let key = sessions::key(key, self.agent_id.as_deref())?;
        let id = self.idempotency_key.unwrap_or_else(InputId::generate);
        let attach = |file: File| Attachment {
            media_type: file.mime_type,
            name: file.file_name,
            source: AttachmentSource::Data(file.content),
        };
        let seconds = self.timeout.map(Duration::from_secs);
        let input = NewInput {
            timeout: self.timeout_ms.map(Duration::from_millis).or(seconds),
            text: self.message,
            id: Some(id.clone()),
            mode: self.queue_mode.or(base.mode),
            attachments: self.attachments.into_iter().flatten().map(attach).collect(),
            literal: self.suppress_command_interpretation,
            ..base
        };
        let is_command = input.text.trim_start().starts_with('/');
        let _turn = Some(call.connection.in_order().await).filter(|_| is_command);
        call.connection.sent.begin((key.clone(), id.clone()));
        let receipt = call.handle.submit(&key, input).await;
        let is_open = |receipt: &Receipt| {
            receipt.disposition != Disposition::Duplicate || !receipt.status.state.is_outcome()
        };
        call.connection.sent.acknowledge((key, id), receipt.as_ref().is_ok_and(is_open));
        receipt.map_err(|error| match error {
            Error::Conflict(_) => {
                Refusal::from(error).details(json!({ "reason": "chat-request-conflict" }))
            }
            error => error.into(),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Acknowledgement<'a> {
    run_id: &'a InputId,
    status: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    interrupted_active_run: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notices: &'a [String],
}

pub(super) async fn send(call: Call<'_>) -> Done {
    let params: Send = call.params()?;
    if params.session_key.is_none() {
        return Err(Refusal::invalid("invalid chat.send params: missing field `sessionKey`"));
    }
    let Receipt { session, disposition, status, notices, .. } =
        &params.submit(call, NewInput::default()).await?;
    let is_new = *disposition != Disposition::Duplicate;
    call.respond(Acknowledgement {
        run_id: &status.id,
        status: match Closing::of(status) {
            _ if is_new => "started",
            None => "in_flight",
            Some(Closing::Error) => return Err(Refusal::unavailable(events::why(status))),
            Some(Closing::Final | Closing::Aborted) => "ok",
        },
        interrupted_active_run: is_new
            && status.mode == Mode::Interrupt
            && status.reason == Some(Wait::Stopping),
        notices,
    })?;
    if is_new && !status.state.is_outcome() && call.connection.client.is_tui {
        events::release_terminal(call.connection, session, &status.id);
    }
    Ok(())
}

pub(super) async fn abort(call: Call<'_>) -> Done {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Abort {
        session_key: String,
        agent_id: Option<String>,
        run_id: Option<InputId>,
    }
    let Abort { session_key, agent_id, run_id } = call.params()?;
    let (handle, key) = (call.handle, sessions::key(&session_key, agent_id.as_deref())?);
    let _turn = call.connection.in_order().await;
    let active = active(handle, &key).await;
    let (ids, stopped_tasks) = match run_id {
        Some(id) => {
            // The input that a run is answering is that run's name on the wire.
            let run = active.filter(|(_, name)| *name == id).map(|(run, _)| run.to_string().into());
            match handle.cancel(&key, run.unwrap_or_else(|| id.clone())).await {
                Ok(_) => (vec![id], false),
                Err(Error::NotFound(_) | Error::TooLate(_)) => (Vec::new(), false),
                Err(error) => return Err(error.into()),
            }
        }
        None => {
            let stopped = handle.stop(&key).await?;
            let run = stopped.aborted.map(|run| match active {
                Some((active, name)) if active == run => name,
                _ => events::run_name(run, None),
            });
            (stopped.cancelled.into_iter().chain(run).collect(), !stopped.tasks.is_empty())
        }
    };
    call.respond(json!({ "ok": true, "aborted": stopped_tasks || !ids.is_empty(), "runIds": ids }))
}

/// The active run and its name on the wire. An abort goes ahead even if that cannot be read.
async fn active(handle: &Handle, key: &SessionKey) -> Option<(RunId, InputId)> {
    let view = handle.session(key).await.ok()?;
    Some((view.run_id?, events::run_name(view.run_id?, view.preview?.input.as_ref())))
}
