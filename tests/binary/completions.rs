//! What the crash tests hold the task ledger to.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value;

use crate::{
    subagents::id,
    support::{Api, answer},
};

/// By id, how each task was first seen to have ended, if it has.
#[derive(Default)]
pub struct Ledger(RefCell<BTreeMap<String, Option<[Value; 2]>>>);

impl Ledger {
    /// Looks at the newest tasks of a service that may go at any moment.
    pub async fn glance(&self, api: &Api) {
        if let Ok((200, page)) = answer(api.request("GET /v1/tasks?limit=20")).await {
            page["items"].as_array().unwrap().iter().for_each(|task| self.record(task));
        }
    }

    /// Every task. None that was seen before has gone.
    pub async fn read(&self, api: &Api) -> Vec<Value> {
        let (mut tasks, mut query) = (Vec::new(), String::new());
        loop {
            let page = api.get(&format!("/v1/tasks?limit=1000{query}")).await;
            tasks.extend(page["items"].as_array().unwrap().clone());
            let Some(cursor) = page["next"].as_i64() else { break };
            query = format!("&cursor={cursor}");
        }
        tasks.iter().for_each(|task| self.record(task));
        assert_eq!(tasks.len(), self.0.borrow().len());
        tasks
    }

    /// A terminal status never changes.
    fn record(&self, task: &Value) {
        let ending = has_ended(task).then(|| [task["status"].clone(), task["endedAt"].clone()]);
        let before = self.0.borrow_mut().insert(id(task).into(), ending.clone()).flatten();
        assert!(before.is_none() || before == ending, "{before:?}, then {task}");
    }
}

fn has_ended(task: &Value) -> bool {
    task["status"] != "queued" && task["status"] != "running"
}

pub fn is_settled(task: &Value) -> bool {
    has_ended(task)
        && task["deliveryStatus"] != "pending"
        && task["deliveryStatus"] != "session_queued"
}

/// Checks that each completion is among the `consumed` inputs once, or is blocked and is not.
/// Returns how many tasks ended in each way.
pub fn check(tasks: &[Value], consumed: &BTreeSet<String>) -> BTreeMap<String, usize> {
    let mut endings = BTreeMap::new();
    for task in tasks {
        let prefix = format!("task:{}:result:", id(task));
        let times =
            consumed.range(prefix.clone()..).take_while(|id| id.starts_with(&prefix)).count();
        let [status, delivery] =
            ["status", "deliveryStatus"].map(|field| task[field].as_str().unwrap());
        // A spawn whose input could not be stored told its caller so, and has no completion.
        let was_refused =
            status == "cancelled" && task["startedAt"].is_null() && delivery == "not_applicable";
        assert!(
            matches!((delivery, times), ("delivered", 1) | ("failed", 0))
                || was_refused && times == 0,
            "consumed {times} times: {task}"
        );
        *endings.entry(format!("{status}, {delivery}")).or_default() += 1;
    }
    endings
}
