//! Pushes a task's news to its requester: straight to the chat, or through the session.

use std::sync::Arc;

use super::Tasks;
use crate::{
    channel::{Delivery, DeliveryKind},
    ledger::Task,
    session::Intent,
    types::{Disposition, Error, Input, InputId, Origin, RouteKind, TaskLink, text},
};

impl Tasks {
    pub(super) async fn deliver_notice(
        &self,
        task: &Task,
        id: InputId,
        text: String,
    ) -> Result<(), Error> {
        let is_quiet = task.private.outgoing.quiet;
        if !self.send_direct(task, &id, &text).await
            && let Err(error) = self.offer(task, id.clone(), text, None, is_quiet).await
        {
            return self.attempt_failed(task, &error).await;
        }
        self.record(&task.record.task_id, move |task, _| task.notice_told(&id)).await
    }

    pub(super) async fn deliver_result(
        &self,
        task: &Task,
        id: InputId,
        text: String,
    ) -> Result<(), Error> {
        match self.send_direct(task, &id, &text).await {
            true => self.record(&task.record.task_id, |task, _| task.sent()).await,
            false => self.offer_result(task, id, text, false).await,
        }
    }

    pub(super) async fn file_result(
        &self,
        task: &Task,
        id: InputId,
        text: String,
    ) -> Result<(), Error> {
        self.offer_result(task, id, text, true).await
    }

    /// The ledger follows the input from the commit that accepts it, so there is nothing to record.
    async fn offer_result(
        &self,
        task: &Task,
        id: InputId,
        text: String,
        is_quiet: bool,
    ) -> Result<(), Error> {
        let link = TaskLink::Result(task.record.task_id.clone());
        match self.offer(task, id, text, Some(link), is_quiet).await {
            Ok(Disposition::Duplicate) => {
                self.attempt_failed(task, &Error::Conflict("its update's id is taken".into())).await
            }
            Ok(_) => Ok(()),
            Err(error) => self.attempt_failed(task, &error).await,
        }
    }

    /// Gives the requester's session an internal update, under the route and authority of the spawn.
    async fn offer(
        &self,
        task: &Task,
        id: InputId,
        text: String,
        link: Option<TaskLink>,
        is_quiet: bool,
    ) -> Result<Disposition, Error> {
        let (sessions, session) = (&self.sessions, &task.record.requester_session_key);
        let text = text::clip(text, sessions.config.load().limits.text_bytes).into();
        let update = Input {
            id,
            text,
            origin: Origin::Internal,
            task: link,
            ..(*task.private.requester).clone()
        };
        let mut arrival = sessions.readmit(session, &Arc::new(update), false)?;
        if is_quiet {
            arrival.intent = Intent::Note;
        }
        Ok(sessions.submit(session, arrival).await?.disposition)
    }

    /// Whether a channel has taken `text`. A group hears of a result from its agent instead.
    async fn send_direct(&self, task: &Task, id: &InputId, text: &str) -> bool {
        let (session, mut to) =
            (task.record.requester_session_key.clone(), (*task.private.requester).clone());
        if to.route.kind != RouteKind::Direct
            || task.private.outgoing.quiet
            || self.sessions.is_authorized(&to) != Ok(true)
            || self.sessions.courier.channel(&to.route).is_none()
        {
            return false;
        }
        if to.route.peer.is_empty() || to.route.account.is_empty() {
            let key = session.clone();
            let profile = self.sessions.store.view(move |tx| Ok(tx.profile(&key)?)).await;
            profile.unwrap_or_default().complete(&to.caller.owner, &mut to.route);
        }
        let kind = DeliveryKind::Task(Box::new(task.record.clone()));
        let delivery = Delivery {
            id: id.as_str().into(),
            created_at: task.record.last_event_at,
            text: text.into(),
            finalises: None,
            kind,
        };
        let sent = self.sessions.courier.deliver_now(&session, Arc::new(to), delivery).await;
        sent.inspect_err(
            |error| tracing::warn!(task = %task.record.task_id, error, "direct delivery failed"),
        )
        .is_ok()
    }

    async fn attempt_failed(&self, task: &Task, error: &Error) -> Result<(), Error> {
        if *error == Error::ShuttingDown {
            return Err(Error::ShuttingDown);
        }
        let error = error.to_string();
        self.record(&task.record.task_id, move |task, now| task.attempt_failed(&error, now)).await
    }
}
