//! Records that another system made. They come in ended and settled, so nothing is ever due for
//! them, and they are kept for as long as if they had ended on arrival.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Task,
    flow::short,
    retention,
    task::{Private, label, summary},
};
use crate::types::{
    Authority, Caller, DeliveryStatus, FlowRecord, FlowStatus, Input, LaneName, Origin,
    QueueOptions, Route, TaskRecord, TaskStatus, TurnKind,
};

const CUT_OFF: &str = "it had not ended when it was imported";

/// Who owns such records. It may do nothing, so only an admin controls them.
pub(crate) fn importer() -> Caller {
    Authority::new::<String>("turnlane import", []).into()
}

impl Task {
    /// `route` is where the task was asked for.
    pub fn archived(mut record: TaskRecord, route: Route, now: i64) -> Self {
        if record.status.is_active() {
            (record.status, record.error) = (TaskStatus::Lost, Some(CUT_OFF.into()));
        }
        if !record.delivery_status.is_settled() {
            record.delivery_status = DeliveryStatus::Dismissed;
        }
        record.ended_at.get_or_insert(record.last_event_at);
        let kept_until = now + retention(record.status == TaskStatus::Lost);
        record.cleanup_after = record.cleanup_after.max(Some(kept_until));

        record.task = summary(&record.task);
        record.label = record.label.as_deref().map(label);
        record.progress_summary = record.progress_summary.as_deref().map(short);
        for text in [&mut record.terminal_summary, &mut record.error, &mut record.source_id] {
            *text = text.as_deref().map(summary);
        }
        let requester = Input {
            id: record.task_id.as_str().into(),
            text: "".into(),
            kind: TurnKind::Chat,
            edited_from: None,
            attachments: Vec::new(),
            caller: importer(),
            route,
            origin: Origin::Task,
            lane: LaneName::default(),
            tenant: record.requester_agent_id.clone(),
            options: QueueOptions::default(),
            context: Value::Null,
            metadata: Value::Null,
            timeout: None,
            task: None,
        };
        let private = Private::new(Arc::new(requester), vec![record.owner_key.clone()], None);
        Self { record, private }
    }
}

impl FlowRecord {
    /// Ends it if need be, and returns when it may be pruned.
    pub(crate) fn archive(&mut self, now: i64) -> i64 {
        if self.status.is_active() {
            self.status = FlowStatus::Lost;
            self.blocked_summary.get_or_insert_with(|| CUT_OFF.into());
        }
        self.ended_at.get_or_insert(self.updated_at);
        self.goal = short(&self.goal);
        for text in [&mut self.current_step, &mut self.blocked_summary] {
            *text = text.as_deref().map(short);
        }
        now + retention(self.status == FlowStatus::Lost)
    }
}
