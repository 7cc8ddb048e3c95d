// One task: the words and controls that the rail and the tasks page share, and its detail.

import { html, nothing } from "../lib.js";
import { controls } from "../state/account.js";
import { act } from "../state/actions.js";
import { path } from "../state/api.js";
import { query } from "../state/queries.js";
import { href } from "../state/route.js";
import { badge, button, excerpt, facts, sessionLink } from "./parts.js";
import { brief, date, duration, label } from "./words.js";

/** @param {Task} task */
export const isActive = ({ status }) => status === "queued" || status === "running";

/** @param {Task} task */
export const titleOf = (task) => brief(task.label ?? task.task);

/** What it is doing, or how it ended. @param {Task} task */
export function newsOf(task) {
    if (!isActive(task)) return brief(task.error ?? task.terminalSummary ?? "");
    const asked = task.questions?.[0];
    return brief(asked ? `Asks: ${asked.text}` : (task.progressSummary ?? ""));
}

/** How long it has waited or worked. @param {Task} task */
export const timeOf = ({ createdAt, startedAt, endedAt }) =>
    duration((endedAt ?? Date.now()) - (startedAt ?? createdAt));

/** @param {Task} task */
export const statusOf = (task) =>
    badge(isActive(task) && task.cancelRequestedAt ? "stopping" : task.status);

/** @param {Task} task @param {string} text */
export function stopButton(task, text) {
    if (!isActive(task) || !controls(task)) return nothing;
    return html`<button class="small danger" aria-label="${text} ${titleOf(task)}"
        @click=${() => act("POST", path`tasks/${task.taskId}/cancel`)}>${text}</button>`;
}

/**
 * The running tasks, then the queued ones.
 * @param {import("../state/api.js").Params} filter @returns {Task[]}
 */
export function activeTasks(filter) {
    /** @type {Task[]} */
    const tasks = ["running", "queued"].flatMap(
        (status) => query("tasks", { ...filter, status, limit: 50 }).value?.items ?? [],
    );
    // The two lists are read at different moments, so a task that has just started may be in both.
    return tasks.filter((task, at) => tasks.findIndex((it) => it.taskId === task.taskId) === at);
}

/** @param {Task} task */
export function taskDetail(task) {
    const { taskId, childSessionKey, parentFlowId, startedAt, endedAt } = task;
    const deliver = (/** @type {string} */ step) => () =>
        act("POST", path`tasks/${taskId}/${step}`);
    const blocked = html`<div class="trouble">
        <p>Its result has not been delivered: ${task.deliveryError}</p>
        ${controls(task) ? html`<div class="row">${button("Retry", deliver("retry"), "small")}${button("Dismiss", deliver("dismiss"), "small")}</div>` : nothing}
    </div>`;
    return html`<h2>${titleOf(task)}</h2>
        <div class="row">${statusOf(task)}<small class="grow">${timeOf(task)}</small>${stopButton(task, "Cancel")}</div>
        ${task.deliveryStatus === "failed" ? blocked : nothing}
        ${facts({
            Runtime: task.runtime,
            Agent: task.agentId,
            "Asked in": sessionLink(task.requesterSessionKey),
            Transcript: childSessionKey && sessionLink(childSessionKey),
            Flow:
                parentFlowId &&
                html`<a href=${href("flows", { flow: parentFlowId })}>Open its flow</a>`,
            Delivery: label(task.deliveryStatus),
            Notifies: label(task.notifyPolicy),
            Created: date(task.createdAt),
            Started: startedAt && date(startedAt),
            Ended: endedAt && date(endedAt),
            Id: html`<code>${taskId}</code>`,
        })}
        ${excerpt("Task", task.task)}${excerpt("Progress", isActive(task) ? task.progressSummary : "")}
        ${excerpt("Result", task.terminalSummary)}${excerpt("Error", task.error)}`;
}
