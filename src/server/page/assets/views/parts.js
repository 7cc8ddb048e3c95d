// Small pieces that several views use.

import { html, live, nothing } from "../lib.js";
import { agentOf, chatHref, nameOf } from "../state/route.js";
import { label, toneOf } from "./words.js";

const ICONS = {
    chat: "M4 6a2 2 0 0 1 2-2h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H10l-4 4v-4a2 2 0 0 1-2-2z",
    tasks: "M4 7l2 2 3-4M4 16l2 2 3-4M13 7h7M13 16h7",
    lanes: "M4 6h10M8 12h12M4 18h8",
    menu: "M4 7h16M4 12h16M4 17h16",
    close: "M6 6l12 12M18 6L6 18",
    plus: "M12 5v14M5 12h14",
    send: "M12 19V5M6 11l6-6 6 6",
    stop: "M7 7h10v10H7z",
    edit: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
    front: "M6 4h12M12 20V9M7 13l5-5 5 5",
    steer: "M5 19c0-7 3-9 14-9M15 6l4 4-4 4",
    again: "M19 12a7 7 0 1 1-2.5-5.4M18 3v4h-4",
    rail: "M4 5h16v14H4zM15 5v14",
    down: "M12 5v14M6 13l6 6 6-6",
    open: "M7 10l5 5 5-5",
    next: "M9 6l6 6-6 6",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
    html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

/** @param {Icon} name @param {string} title @param {(event: Event) => unknown} click */
export const iconButton = (name, title, click) =>
    html`<button type="button" class="quiet square" title=${title} aria-label=${title} @click=${click}>
        ${icon(name)}
    </button>`;

/** @param {string} text @param {(event: Event) => unknown} click @param {string} kind */
export const button = (text, click, kind = "") =>
    html`<button type="button" class=${kind} @click=${click}>${text}</button>`;

/** @param {string} state @param {string} text */
export const badge = (state, text = label(state)) =>
    html`<span class="badge ${toneOf(state)}">${text}</span>`;

/** What the watchdog found. @param {string} health */
export const healthBadge = (health) => badge(health.replace("session.", ""));

/** @param {string} key */
export const sessionName = (key) =>
    (agentOf(key) === "main" ? "" : `${agentOf(key)} / `) + nameOf(key);

/** @param {string} key @param {string} text */
export const sessionLink = (key, text = sessionName(key)) =>
    html`<a href=${chatHref(key)} title=${key}>${text}</a>`;

/** @param {unknown} text */
export const empty = (text) => html`<p class="empty">${text}</p>`;

/**
 * Draws an answer once it has come, and until then says why not.
 * @template T @param {import("../state/queries.js").Answer<T>} answer @param {(value: T) => unknown} draw
 */
export function loaded({ value, error }, draw) {
    if (value !== undefined) return draw(value);
    return error
        ? html`<p class="empty" role="alert">${error}</p>`
        : html`<p class="empty late">Loading…</p>`;
}

/**
 * @param {string} name @param {[value: string, text: string][]} options
 * @param {string | undefined} chosen @param {(value: string) => void} choose
 */
export function picker(name, options, chosen, choose) {
    /** @param {{ target: HTMLSelectElement }} event */
    const change = ({ target }) => choose(target.value);
    const option = (/** @type {[string, string]} */ [value, text]) =>
        html`<option value=${value} .selected=${live(value === (chosen ?? ""))}>${text}</option>`;
    return html`<label class="picker">
        <span>${name}</span><select aria-label=${name} @change=${change}>${options.map(option)}</select>
        ${icon("open")}
    </label>`;
}

/** A handler for a form with one field. @param {(text: string, form: HTMLFormElement) => void} take */
export const submitted = (take) => (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    const text = String(new FormData(form).get("text") ?? "");
    if (text.trim()) take(text, form);
};

/** Enter submits a text area's form, and Shift+Enter starts a line. @param {KeyboardEvent} event */
export function submitOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** Named values, without those that are missing. @param {Record<string, unknown>} values */
export const facts = (values) =>
    html`<dl class="facts">
        ${Object.entries(values).map(([name, value]) =>
            value ? html`<dt>${name}</dt><dd>${value}</dd>` : nothing,
        )}
    </dl>`;

/** @param {string} title @param {string | undefined} text */
export const excerpt = (title, text) =>
    text
        ? html`<h3 class="caption">${title}</h3><pre class="excerpt" tabindex="0">${text}</pre>`
        : nothing;
