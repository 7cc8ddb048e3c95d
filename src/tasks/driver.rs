//! Does what the ledger says is due, each task's steps in order and many tasks at once.

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::Tasks;
use crate::{
    ledger::Due,
    types::{Error, TaskId},
};

const AT_ONCE: usize = 512;
/// The pause after the store has failed, which cannot be recorded as an attempt.
const PAUSE: Duration = Duration::from_secs(1);

impl Tasks {
    /// Runs until it is dropped. With nothing due, it sleeps until the ledger changes.
    pub async fn drive(&self) {
        let (mut busy, mut workers) = (HashSet::<TaskId>::new(), FuturesUnordered::new());
        loop {
            let store = &self.sessions.store;
            let pause = match store.view(|tx| Ok(tx.due_tasks(2 * AT_ONCE)?)).await {
                Ok((due, next)) => {
                    let room = AT_ONCE - busy.len();
                    workers.extend(
                        due.into_iter()
                            .filter(|id| busy.insert(id.clone()))
                            .take(room)
                            .map(|id| self.serve(id)),
                    );
                    next.map(|at| store.until(at))
                }
                Err(error) => {
                    tracing::error!(%error, "cannot read the task ledger");
                    Some(PAUSE)
                }
            };
            tokio::select! {
                biased;
                Some(id) = workers.next() => {
                    busy.remove(&id);
                    while let Some(Some(id)) = futures_util::FutureExt::now_or_never(workers.next()) {
                        busy.remove(&id);
                    }
                }
                () = self.sessions.feed.ledger_changed() => self.sweep_wanted.notify_one(),
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    async fn serve(&self, id: TaskId) -> TaskId {
        if let Err(error) = self.do_next(&id).await {
            tracing::warn!(task = %id, %error, "a step of a task failed and will be tried again");
            tokio::time::sleep(PAUSE).await;
        }
        id
    }

    async fn do_next(&self, id: &TaskId) -> Result<(), Error> {
        let task = self.find(id.as_str()).await?;
        match task.due(self.sessions.store.now()) {
            None => Ok(()),
            Some(Due::Cancel) => self.stop_work(&task).await,
            Some(Due::Notice(id, text)) => self.deliver_notice(&task, id, text).await,
            Some(Due::Result(id, text)) => self.deliver_result(&task, id, text).await,
            Some(Due::File(id, text)) => self.file_result(&task, id, text).await,
        }
    }
}
