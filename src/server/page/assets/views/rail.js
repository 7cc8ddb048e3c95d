// An agent's background tasks, beside its chat.

import { html, nothing, repeat } from "../lib.js";
import { focus } from "../state/frame.js";
import { query } from "../state/queries.js";
import { href } from "../state/route.js";
import { recall, remember } from "../state/storage.js";
import { empty, icon, loaded, sessionLink } from "./parts.js";
import { activeTasks, isActive, newsOf, statusOf, stopButton, timeOf, titleOf } from "./task.js";

/** On a narrower screen the rail covers the chat, so it starts closed. */
const hasRoom = () => matchMedia("(min-width: 1100px)").matches;

let isOpen = hasRoom() && (recall("rail") ?? true);

function toggle() {
    isOpen = !isOpen;
    if (hasRoom()) remember("rail", isOpen);
    focus(".rail-button");
}

/** @param {string} agent */
export function railButton(agent) {
    const count = activeTasks({ agent }).length;
    return html`<button class="quiet rail-button" aria-expanded=${isOpen} title="Background tasks"
        aria-label="Background tasks, ${count} active" @click=${toggle}>
        ${icon("rail")}${count ? html`<span class="count">${count}</span>` : nothing}
    </button>`;
}

/** @param {string} agent */
export function rail(agent) {
    if (!isOpen) return nothing;
    const answer = query("tasks", { agent, limit: 30 });
    /** @type {Task[]} */
    const latest = answer.value?.items ?? [];
    const none = latest.length
        ? "Nothing is running."
        : "The agent's subagents and jobs appear here.";
    const finished = latest.filter((task) => !isActive(task));
    const active = activeTasks({ agent }).filter(
        ({ taskId }) => !finished.some((it) => it.taskId === taskId),
    );
    /** @param {{ target: Element }} event */
    const uncover = ({ target }) => !hasRoom() && target.closest("a") && toggle();
    /** @param {KeyboardEvent} event */
    const closeOnEscape = ({ key }) => key === "Escape" && toggle();
    return html`<section class="rail" aria-label="Background tasks" @click=${uncover} @keydown=${closeOnEscape}>
        <h2 class="caption">Background tasks</h2>
        ${active.length ? list(active, "Active") : loaded(answer, () => empty(none))}
        ${
            finished.length
                ? html`<details open>
            <summary class="caption">Finished <span class="count">${finished.length}</span></summary>
            ${list(finished, "Finished")}
        </details>`
                : nothing
        }
    </section>`;
}

/** @param {Task[]} tasks @param {string} name */
const list = (tasks, name) =>
    html`<ul aria-label=${name}>${repeat(tasks, (it) => it.taskId, card)}</ul>`;

/** @param {Task} task */
const card = (task) =>
    html`<li class="card">
        <div class="row">
            <a class="line grow name" href=${href("tasks", { task: task.taskId })}>${titleOf(task)}</a>
            ${statusOf(task)}
        </div>
        ${newsOf(task) ? html`<p class="news">${newsOf(task)}</p>` : nothing}
        <div class="row">
            <small class="grow">
                ${task.runtime} · ${timeOf(task)}
                ${task.childSessionKey ? html` · ${sessionLink(task.childSessionKey, "Transcript")}` : nothing}
            </small>
            ${stopButton(task, "Stop")}
        </div>
    </li>`;
