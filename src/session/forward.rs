//! Carries a background task's question to its requester's session, and the answer back.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    Arrival, Intent, Sessions,
    rules::{Forward, Forwarded, OpenQuestion},
};
use crate::{
    ledger::Task,
    store::Tx,
    types::{Error, Input, Place, Question, SessionKey, time},
};

/// A question that a run has asked, in a session that may be a task's.
pub(crate) struct Asking {
    pub question: Question,
    /// The run's first input.
    pub lead: Arc<Input>,
    pub closed: CancellationToken,
}

impl Sessions {
    /// Returns once the question has closed, or at once if `key` is not a task's session.
    pub(super) async fn forward(self, key: SessionKey, asking: Asking) {
        let mut failures = 0;
        while !asking.closed.is_cancelled() {
            match self.forward_once(&key, &asking).await {
                Ok(()) => return,
                Err(error) => tracing::debug!(session = %key, %error, "cannot forward a question"),
            }
            failures += 1;
            asking.closed.run_until_cancelled(tokio::time::sleep(time::backoff(failures))).await;
        }
    }

    async fn forward_once(&self, key: &SessionKey, asking: &Asking) -> Result<(), Error> {
        let child = key.clone();
        let Some((task, top)) = self.store.view(move |tx| requesters(tx, &child)).await? else {
            return Ok(());
        };
        let (session, id) = (&top.record.requester_session_key, asking.question.id);
        // Someone who reaches only the task's session may have started this run.
        let is_in_reach = asking.lead.caller.confinement.allows(session);
        if !is_in_reach || !self.is_authorized(&top.private.requester)? {
            return Ok(());
        }
        let text =
            format!("[Background task \"{}\" asks]\n{}", task.record.title(), asking.question.text);
        let question = Question {
            text: text.into(),
            task_id: Some(task.record.task_id),
            ..asking.question.clone()
        };
        let (to, mut answers) = mpsc::channel(1);
        let forwarded = Forwarded {
            // The asking session keeps the time.
            open: OpenQuestion { question, expires: Duration::MAX, asker: to, _open: None },
            asker: Arc::new(Input {
                route: top.private.requester.route.clone(),
                ..asking.lead.pattern()
            }),
            is_shown: false,
        };
        self.request(session, Forward::Asked(Box::new(forwarded))).await?;
        let answer = match asking.closed.run_until_cancelled(answers.recv()).await {
            Some(answer) => answer.ok_or_else(|| Error::Fault("its session restarted".into()))?,
            // An answer may have been taken just before. It still needs its outcome.
            None => {
                self.request(session, Forward::Closed(id)).await?;
                answers.recv().await.unwrap_or_default()
            }
        };
        for (place, prompt) in answer {
            self.pass_on(key, asking, session, place, &prompt.inputs[0]).await?;
        }
        Ok(())
    }

    /// The task's session checks the answer again, against its run as that now is.
    async fn pass_on(
        &self,
        key: &SessionKey,
        asking: &Asking,
        session: &SessionKey,
        place: Place,
        answer: &Input,
    ) -> Result<(), Error> {
        let copy = Input { route: asking.lead.route.clone(), task: None, ..answer.clone() };
        let intent = Intent::Answer(asking.question.id);
        let passing = async {
            self.submit(key, Arrival { intent, ..self.describe(key, Arc::new(copy))? }).await
        };
        let receipt = passing.await;
        let failure = receipt.as_ref().err().cloned();
        self.request(session, Forward::Passed(place, Box::new(receipt))).await?;
        // The question is still open after a failure, so it is shown again.
        failure.map_or(Ok(()), Err)
    }
}

/// The task whose session is `key`, and the one above it that came from a conversation.
fn requesters(tx: &Tx<'_>, key: &SessionKey) -> Result<Option<(Task, Task)>, Error> {
    let Some(task) = tx.task_hosted_by(key)? else { return Ok(None) };
    let mut top = task.clone();
    while let Some(above) = tx.task_hosted_by(&top.record.requester_session_key)? {
        top = above;
    }
    Ok(Some((task, top)))
}
