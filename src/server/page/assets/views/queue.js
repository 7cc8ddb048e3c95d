// The inputs that wait in a session or were interrupted, and what can be done with them.

import { html, live, nothing, repeat } from "../lib.js";
import { controls } from "../state/account.js";
import { act } from "../state/actions.js";
import { path, withParams } from "../state/api.js";
import { restore } from "../state/drafts.js";
import { focus } from "../state/frame.js";
import { href } from "../state/route.js";
import { badge, button, iconButton, submitOnEnter, submitted } from "./parts.js";
import { brief, explain, MODES } from "./words.js";

/** @typedef {{ record: InputRecord, status: InputStatus, position: number }} Row */

/** @type {{ record: InputRecord, text: string, isSaving: boolean } | undefined} */
let edit;

/** @param {import("../state/conversation.js").Conversation} conversation */
export function queue({ key, view, open }) {
    /** @type {Row[]} */
    const rows = [];
    let position = 0;
    for (const [at, status] of view?.waiting.entries() ?? []) {
        // Folded inputs share the place of their summary.
        const sharesPlace =
            status.reason === "folded" && view?.waiting[at - 1]?.reason === "folded";
        if (status.state === "queued" && !sharesPlace) position++;
        const record = open.get(status.id);
        if (record) rows.push({ record, status, position });
    }
    const waiting = new Set(rows.map(({ record }) => record));
    const interrupted = [...open.values()].filter(
        (it) => it.state === "interrupted" && !waiting.has(it),
    );
    rows.push(...interrupted.map((record) => ({ record, status: record, position: 0 })));

    // The input left the queue while it was being edited. The new words are not thrown away.
    if (edit && !edit.isSaving && !rows.some(({ record }) => isEdited(record))) {
        if (edit.text !== edit.record.input.text) restore(edit.record.session, edit.text);
        edit = undefined;
    }
    if (!rows.length) return nothing;
    const resendAll = () => act("POST", withParams("inputs/resend", { session: key, limit: 1000 }));
    return html`<section class="queue" aria-labelledby="waiting">
        <div class="row">
            <h2 id="waiting" class="caption">Waiting <span class="count">${rows.length}</span></h2>
            ${interrupted.filter(({ input }) => controls(input.caller)).length > 1 ? button("Resend all", resendAll, "small") : nothing}
        </div>
        <ol tabindex="0" aria-labelledby="waiting">${repeat(rows, ({ record }) => record.id, row)}</ol>
    </section>`;
}

/** @param {InputRecord} record */
const isEdited = ({ session, id }) => edit?.record.session === session && edit.record.id === id;

/** @param {InputRecord} record */
const routeOf = ({ session, id }) => path`sessions/${session}/inputs/${id}`;

/** @param {Row} row */
function row({ record, status, position }) {
    const { text, editedFrom, caller } = record.input;
    const why = explain(status);
    const notes = [
        caller.owner.sender,
        status.state === "queued" && MODES[status.mode].name,
        editedFrom && "edited",
    ];
    return html`<li>
        <div class="grow">
            ${isEdited(record) ? editor(record) : html`<p class="line" title=${brief(text)}>${brief(text) || "(no text)"}</p>`}
            <p class="meta">
                ${badge(status.state, status.state === "queued" ? `Queued #${position}` : undefined)}
                <span>${status.reason === "lane_full" ? html`<a href=${href("lanes")}>${why}</a>` : why}${notes.filter(Boolean).map((note) => ` · ${note}`)}</span>
            </p>
        </div>
        ${controls(caller) && !isEdited(record) ? actions(record, status, position) : nothing}
    </li>`;
}

/** @param {InputRecord} record @param {InputStatus} status @param {number} position */
function actions(record, { state, reason, mode }, position) {
    /** The button may be gone afterwards, so the focus moves. @param {string} method */
    const change =
        (method, step = "") =>
        async () => {
            if (await act(method, routeOf(record) + step))
                focus(matchMedia("(pointer: fine)").matches ? "#message" : "main");
        };
    const startEdit = () => {
        if (edit && edit.text !== edit.record.input.text) restore(edit.record.session, edit.text);
        edit = { record, text: record.input.text, isSaving: false };
        focus(".queue textarea");
    };
    const canChange = state !== "interrupted" && !["folded", "delivering"].includes(reason ?? "");
    const isQueued = canChange && state === "queued";
    const canSteer = isQueued && reason === "busy" && !mode.startsWith("steer");
    return html`<div class="actions">
        ${state === "interrupted" ? button("Resend", change("POST", "/resend"), "small") : nothing}
        ${isQueued && position > 1 ? iconButton("front", "Move to the front", change("POST", "/front")) : nothing}
        ${canSteer ? iconButton("steer", "Steer the run with it", change("POST", "/promote")) : nothing}
        ${canChange ? iconButton("edit", "Edit", startEdit) : nothing}
        ${reason === "delivering" ? nothing : iconButton("close", "Cancel", change("DELETE"))}
    </div>`;
}

/** @param {InputRecord} record */
function editor(record) {
    const own = /** @type {NonNullable<typeof edit>} */ (edit);
    const close = () => {
        if (edit === own) edit = undefined;
        focus("#message");
    };
    const save = async (/** @type {string} */ text) => {
        own.isSaving = true;
        if (await act("PATCH", routeOf(record), { text })) close();
        own.isSaving = false;
    };
    /** @param {KeyboardEvent} event */
    const pressed = (event) => (event.key === "Escape" ? close() : submitOnEnter(event));
    /** @param {{ target: HTMLTextAreaElement }} event */
    const typed = ({ target }) => (own.text = target.value);
    return html`<form class="row" @submit=${submitted(save)}>
        <textarea name="text" rows="1" aria-label="New text" .value=${live(own.text)}
            @input=${typed} @keydown=${pressed}></textarea>
        <button class="primary">Save</button>${iconButton("close", "Keep the old text", close)}
    </form>`;
}
