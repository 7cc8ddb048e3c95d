// The tasks page: the ledger's tasks, its flows and its audit.

import { html, keyed, nothing } from "../lib.js";
import { controls } from "../state/account.js";
import { act } from "../state/actions.js";
import { path } from "../state/api.js";
import { focus } from "../state/frame.js";
import { query, refresh } from "../state/queries.js";
import { here, href, route } from "../state/route.js";
import { badge, button, excerpt, facts, icon, iconButton, loaded, sessionLink } from "./parts.js";
import { filter, opener, pager, table } from "./table.js";
import {
    activeTasks,
    isActive,
    newsOf,
    statusOf,
    stopButton,
    taskDetail,
    timeOf,
    titleOf,
} from "./task.js";
import { ago, brief, date, duration, label, some } from "./words.js";

const PAGE = 50;

/** @type {Record<string, string>} */
const FINDINGS = {
    stale_queued: "It has been queued for over 10 minutes.",
    stale_running: "It has run for over 30 minutes.",
    lost: "Whatever did its work is gone.",
    delivery_failed: "Its result has not been delivered. Retry or dismiss it.",
    missing_cleanup: "It has no cleanup time.",
    inconsistent_timestamps: "Its times are out of order.",
    stale_waiting: "It has waited for over 30 minutes.",
    stale_blocked: "It has been blocked for over 30 minutes.",
    cancel_stuck: "It was cancelled over 5 minutes ago and has not ended.",
    missing_linked_tasks: "Its task is not in the ledger.",
    blocked_task_missing: "The task that blocks it is not in the ledger.",
    restore_failed: "Its record cannot be read.",
};

export function ledger() {
    const { page, params } = route();
    /** @type {TaskSummary | undefined} */
    const summary = query("status").value?.tasks;
    const findings = summary ? summary.auditErrors + summary.auditWarnings : 0;
    const tab = (/** @type {string} */ name, count = 0) =>
        html`<a href=${href(name)} aria-current=${name === page ? "page" : nothing}>
            ${label(name)}${count ? html`<span class="count">${count.toLocaleString()}</span>` : nothing}
        </a>`;
    const body = page === "flows" ? flows() : page === "audit" ? audit() : tasks(summary);
    return html`<header class="bar">
            <div class="title">
                <h1 class="wide">Background work</h1>
                <nav class="tabs" aria-label="Ledger">${tab("tasks")}${tab("flows")}${tab("audit", findings)}</nav>
            </div>
            <button class="quiet" aria-label="Refresh" @click=${() => refresh()}>${icon("again")}<span class="wide">Refresh</span></button>
        </header>
        <div class="split">
            ${keyed(`${page} ${params.cursor}`, html`<div class="board" tabindex="0" role="region" aria-label=${label(page)}><div>${body}</div></div>`)}
            ${detail()}
        </div>`;
}

function detail() {
    const { task, flow } = route().params;
    if (!task && !flow) return nothing;
    const close = () => {
        const row = /** @type {HTMLElement?} */ (document.querySelector(".chosen a"));
        location.hash = here({ task: undefined, flow: undefined });
        if (row) row.focus();
        else focus(".board");
    };
    /** @param {KeyboardEvent} event */
    const closeOnEscape = ({ key }) => key === "Escape" && close();
    return html`<section class="detail" tabindex="-1" aria-label="Detail" @keydown=${closeOnEscape}>
        ${iconButton("close", "Close", close)}
        ${task ? loaded(query(path`tasks/${task}`), taskDetail) : loaded(query(path`flows/${flow ?? ""}`, { limit: 1000 }), flowDetail)}
    </section>`;
}

/** @type {import("./table.js").Column<Task>[]} */
const TASK_COLUMNS = [
    ["Status", "status", statusOf],
    ["Task", "main", (task) => opener(here({ task: task.taskId }), titleOf(task), newsOf(task))],
    ["Runtime", "wide", (task) => task.runtime],
    ["Asked in", "wide session", (task) => sessionLink(task.requesterSessionKey)],
    ["Time", "wide number", timeOf],
    ["Ended", "last", (task) => (isActive(task) ? stopButton(task, "Cancel") : ending(task))],
];

/** Where nothing has ended, the last column holds only controls. @param {Task[]} tasks */
const columnsFor = (tasks) =>
    tasks.every(isActive)
        ? TASK_COLUMNS.with(-1, ["Control", "last unnamed", (task) => stopButton(task, "Cancel")])
        : TASK_COLUMNS;

/** @param {Task} task */
const ending = ({ deliveryStatus, endedAt }) =>
    deliveryStatus === "failed" ? badge("failed", "Undelivered") : endedAt && ago(endedAt);

/** @param {TaskSummary | undefined} summary */
function tasks(summary) {
    const { runtime, status, cursor } = route().params;
    /** @param {string} name @param {number | undefined} count @param {string} tone */
    const tile = (name, count, tone) =>
        html`<div class="card tile ${count ? tone : ""}"><dt>${name}</dt><dd>${(count ?? 0).toLocaleString()}</dd></div>`;
    /** @param {string} name @param {Task[]} items @param {string} none */
    const section = (name, items, none) =>
        html`<h2>${name}</h2>${table(name, columnsFor(items), items, (task) => task.taskId, none)}`;
    /** @param {Paged<Task>} page */
    const lists = (page) => {
        if (status || cursor)
            return [
                section(cursor ? "Older" : label(status ?? ""), page.items, "No task matches."),
                pager(page),
            ];
        const ended = page.items.filter((task) => !isActive(task));
        const active = activeTasks({ runtime }).filter(
            ({ taskId }) => !ended.some((it) => it.taskId === taskId),
        );
        const none = runtime
            ? "No task matches."
            : page.next
              ? "The newest are all active."
              : "No task has ended yet. Subagents and cron runs are recorded here.";
        return [
            section("Active", active, "Nothing is running."),
            section("Recent", ended, none),
            pager(page),
        ];
    };
    return html`<dl class="tiles">
            ${tile("Running", summary?.byStatus.running, "active")}${tile("Queued", summary?.byStatus.queued, "wait")}
            ${tile("Went wrong", summary?.issues, "bad")}${tile("In the ledger", summary?.tracked, "")}
        </dl>
        <div class="row filters">
            ${filter("status", "queued running succeeded failed timed_out cancelled lost")}
            ${filter("runtime", "subagent acp cron cli host")}
        </div>
        ${loaded(query("tasks", { runtime, status, cursor, limit: PAGE }), lists)}`;
}

/** @type {import("./table.js").Column<Flow>[]} */
const FLOW_COLUMNS = [
    ["Status", "status", (flow) => badge(flow.status)],
    [
        "Goal",
        "main",
        (flow) =>
            opener(
                here({ flow: flow.flowId }),
                brief(flow.goal),
                flow.blockedSummary ?? flow.currentStep,
            ),
    ],
    ["Kind", "wide", (flow) => (flow.syncMode === "managed" ? "managed" : "one task")],
    ["Session", "wide session", (flow) => sessionLink(flow.ownerKey)],
    ["Changed", "last", (flow) => ago(flow.updatedAt)],
];

function flows() {
    const { status, cursor } = route().params;
    const none = status ? "No flow matches." : "No flows yet. A flow ties tasks to one goal.";
    /** @param {Paged<Flow>} page */
    const list = (page) => [
        table("Flows", FLOW_COLUMNS, page.items, (flow) => flow.flowId, none),
        pager(page),
    ];
    return html`<div class="row filters">
            ${filter("status", "queued running waiting blocked succeeded failed cancelled lost")}
        </div>
        ${loaded(query("flows", { status, cursor, limit: PAGE }), list)}`;
}

/** @param {Flow} flow */
function flowDetail(flow) {
    const json = (/** @type {unknown} */ value) => JSON.stringify(value, null, 2);
    const cancel = () => act("POST", path`flows/${flow.flowId}/cancel`);
    const step = (/** @type {Task} */ task) =>
        html`<li class="row"><a class="line grow" href=${href("tasks", { task: task.taskId })}>${titleOf(task)}</a>${statusOf(task)}</li>`;
    return html`<h2>${brief(flow.goal)}</h2>
        <div class="row">
            <span class="grow">${badge(flow.cancelRequestedAt && !flow.endedAt ? "stopping" : flow.status)}</span>
            ${!flow.endedAt && controls(flow) ? button("Cancel flow", cancel, "small danger") : nothing}
        </div>
        ${facts({
            Step: flow.currentStep,
            Session: sessionLink(flow.ownerKey),
            Revision: String(flow.revision),
            Changed: date(flow.updatedAt),
            Id: html`<code>${flow.flowId}</code>`,
        })}
        ${excerpt("Reason", flow.blockedSummary)}${excerpt("Waits for", json(flow.wait))}${excerpt("State", json(flow.state))}
        <h3 class="caption">${some(flow.tasks?.length ?? 0, "task")}</h3>
        <ol class="steps">${flow.tasks?.map(step)}</ol>`;
}

/** @type {import("./table.js").Column<Finding>[]} */
const FINDING_COLUMNS = [
    ["Severity", "status", ({ severity }) => badge(severity)],
    [
        "Finding",
        "main",
        (it) => opener(here({ task: it.taskId, flow: it.flowId }), it.title, FINDINGS[it.code]),
    ],
    ["Code", "wide code", ({ code }) => html`<code>${code}</code>`],
    ["Age", "last", ({ ageMs }) => duration(ageMs)],
];

function audit() {
    const { severity, code } = route().params;
    /** @param {{ findings: Finding[], filteredCount: number }} audit */
    const list = ({ findings, filteredCount }) => [
        table(
            "Findings",
            FINDING_COLUMNS,
            findings,
            (it) => `${it.taskId ?? it.flowId} ${it.code}`,
            "The audit finds nothing.",
        ),
        filteredCount > findings.length
            ? html`<p class="hint">The first ${findings.length} of ${some(filteredCount, "finding")}.</p>`
            : nothing,
    ];
    return html`<div class="row filters">
            ${filter("severity", "error warn")}${filter("code", Object.keys(FINDINGS).join(" "))}
        </div>
        ${loaded(query("ledger/audit", { severity, code }), list)}`;
}
