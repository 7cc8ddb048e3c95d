// What has been said in a session, and what is being said.

import { guard, html, nothing, repeat } from "../lib.js";
import { markdown } from "../markdown.js";
import { may } from "../state/account.js";
import { notify } from "../state/actions.js";
import { messageOf } from "../state/api.js";
import { restore } from "../state/drafts.js";
import { redraw } from "../state/frame.js";
import { discard, outbox, retry } from "../state/outbox.js";
import { badge, button, icon, iconButton } from "./parts.js";
import { brief, clock, explain, label, MODES, toneOf } from "./words.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {{ key: string | number, at: number, draw: () => unknown }} Row
 */

/** The rest of a longer message is folded away. */
const LONG_TEXT = 3000;
const AUTHORS = /** @type {Record<string, string>} */ ({
    heartbeat: "Heartbeat",
    summary: "Summary of the full queue",
    task: "Task",
});

/** @param {Conversation} conversation */
export function transcript(conversation) {
    const { key, view, version, preview, error } = conversation;
    // The scroller is laid out in reverse, so 0 is its end and it stays there as text arrives.
    /** @param {{ target: HTMLElement }} event */
    const scrolled = ({ target }) => {
        conversation.isAtEnd = target.scrollTop > -80;
        redraw();
    };
    const toEnd = () => document.querySelector(".scroller")?.scrollTo({ top: 0 });
    const loadEarlier = () => conversation.loadEarlier().catch((error) => notify(messageOf(error)));
    const letters = outbox.filter((it) => it.session === key);
    const unsent = letters.filter((it) => !conversation.shows(it.body.id));
    // These did arrive, and only the acknowledgement was lost.
    letters.filter((it) => it.refusal && !unsent.includes(it)).forEach(discard);
    const fresh = [...conversation.fresh.values()].filter(
        (it) => !conversation.shows(it.receipt.id),
    );
    const isBlank = view?.phase === "idle" && !view.lastEntry && !conversation.asides.size;
    const isThinking = view?.phase === "running" && !view.launched.length && !view.questions.length;

    return html`<div class="scroller" tabindex="0" role="region" aria-label="Transcript" @scroll=${scrolled}>
        <div class="column">
            ${conversation.earlier ? button("Show earlier messages", loadEarlier, "earlier") : nothing}
            <div role="log" aria-label="Messages">
                ${guard([version], () =>
                    repeat(
                        rows(conversation),
                        (row) => row.key,
                        (row) => row.draw(),
                    ),
                )}
            </div>
            ${preview.text ? html`<div class="reply streaming">${preview.draw()}</div>` : nothing}
            ${isThinking ? html`<p class="thinking" role="img" aria-label="Working"><i></i><i></i><i></i></p>` : nothing}
            ${fresh.map(({ body, receipt }) => bubble(body.text, state(receipt)))}
            ${repeat(unsent, (letter) => letter.body.id, unacknowledged)}
            ${error ? html`<p class="trouble" role="alert">${error}</p>` : nothing}
            ${isBlank && !unsent.length && !fresh.length ? welcome(view.mode) : nothing}
        </div>
    </div>
    <div class="to-end">${conversation.isAtEnd ? nothing : iconButton("down", "Go to the end", toEnd)}</div>`;
}

/** @param {Mode} mode */
const welcome = (mode) =>
    html`<div class="welcome">
        <img src="page/icon.svg" alt="" />
        <h2>Nothing has been said here yet</h2>
        ${may("write") ? html`<p>Send a message, and another while the agent works: the second one ${MODES[mode].does}.</p>` : nothing}
    </div>`;

/** @param {Conversation} conversation @returns {Row[]} */
function rows({ entries, earlier, asides, heard, view }) {
    /** @type {Row[]} */
    const rows = [];
    /** @type {Map<string, ToolEntry>} the results of the latest batch of calls */
    let results = new Map();
    let run = "";
    /** The last run that a person had a part in. In any other, `NO_REPLY` is silence. */
    let askedRun = "";
    const placed = new Set();
    for (const entry of entries) {
        const add = (/** @type {() => unknown} */ draw) =>
            rows.push({ key: entry.id, at: entry.at, draw });
        const startsRun = entry.runId !== run;
        run = entry.runId;
        if (entry.role === "tool") results.set(entry.callId, entry);
        else if (entry.role === "assistant") {
            const own = entry.calls ? new Map() : results;
            results = own;
            const launched = entry.runId === view?.runId ? view.launched : [];
            const isSilence = run !== askedRun && !entry.calls && entry.text.trim() === "NO_REPLY";
            if (!isSilence) add(() => reply(entry, own, launched));
        } else if (entry.origin !== "internal") {
            if (entry.origin === "person") askedRun = run;
            for (const id of entry.inputs) placed.add(id);
            const stored = entry.statuses?.[0];
            add(() => said(entry, heard.get(entry.inputs[0] ?? "") ?? stored, !startsRun));
        }
    }
    const since = earlier ? (entries[0]?.at ?? 0) : 0;
    for (const record of asides.values()) {
        if (placed.has(record.id) || record.acceptedAt < since) continue;
        const place = rows.findLastIndex(({ at }) => at <= record.acceptedAt) + 1;
        const draw = () => aside(record, heard.get(record.id) ?? record);
        rows.splice(place, 0, { key: record.id, at: record.acceptedAt, draw });
    }
    return rows;
}

/** @param {InputStatus | undefined} status */
const state = (status) =>
    status ? html`${badge(status.state)}<span>${explain(status)}</span>` : nothing;

/** @param {string} text @param {unknown} meta @param {string} kind */
function bubble(text, meta, kind = "") {
    const rest = html`<details><summary>Show the rest</summary><p class="plain">${text.slice(LONG_TEXT)}</p></details>`;
    return html`<article class="said ${kind}">
        <div class="bubble">
            <p class="plain">${text.slice(0, LONG_TEXT) || "(no text)"}</p>${text.length > LONG_TEXT ? rest : nothing}
        </div>
        <div class="meta">${meta}</div>
    </article>`;
}

/** @param {UserEntry} entry @param {InputStatus | undefined} status @param {boolean} steered */
function said({ text, sender, origin, attachments = [], at }, status, steered) {
    const files = attachments.map(({ name, mediaType }) => `Attached: ${name ?? mediaType}`);
    const notes = [sender ?? AUTHORS[origin], ...files, clock(at)].filter(Boolean).join(" · ");
    const mark = steered
        ? html`<span class="steered">${icon("steer")}Steered the run</span>`
        : nothing;
    return bubble(text, html`${mark}<span>${notes}</span>${state(status)}`, steered ? "steer" : "");
}

/** A command with its answer, or an input that no run was given. @param {InputRecord} record @param {InputStatus} status */
function aside({ input, acceptedAt }, status) {
    if (status.reply && !status.runId) {
        return html`<article class="command">
            <code>${brief(input.text)}</code><p class="plain">${status.reply.text}</p>
        </article>`;
    }
    const reachedRun = status.runId && status.state !== "summarized";
    return bubble(
        input.text,
        html`<span>${clock(acceptedAt)}</span>${state(status)}`,
        reachedRun ? "" : "left-out",
    );
}

/** @param {import("../state/outbox.js").Letter} letter */
function unacknowledged(letter) {
    const { session, body, delay, refusal } = letter;
    if (!refusal) {
        return bubble(
            body.text,
            html`${badge(delay ? "waiting" : "sending", delay ? "Will retry" : "Sending")}<span>${delay}</span>`,
        );
    }
    const rewrite = () => {
        restore(session, body.text);
        discard(letter);
    };
    const meta = html`${badge("failed", "Not sent")}<span role="alert">${refusal}</span>
        ${button("Retry", () => retry(letter), "small")}${button("Edit", rewrite, "small")}
        ${button("Discard", () => discard(letter), "small")}`;
    return bubble(body.text, meta, "left-out");
}

/** @param {AssistantEntry} entry @param {Map<string, ToolEntry>} results @param {string[]} launched */
function reply({ text, calls }, results, launched) {
    const drawCall = (/** @type {ToolCall} */ it) =>
        toolCall(it, results.get(it.id), launched.includes(it.id));
    return html`<article class="reply">
        ${text.trim() ? guard([text], () => markdown(text)) : nothing}
        ${calls ? html`<div class="calls">${calls.map(drawCall)}</div>` : nothing}
    </article>`;
}

/** A call's arguments on one line. A model may write what is not JSON. @param {string} json */
function gist(json) {
    if (json.length > LONG_TEXT || !json.startsWith("{")) return brief(json);
    try {
        const show = (/** @type {unknown} */ it) =>
            typeof it === "string" ? it : JSON.stringify(it);
        const pairs = Object.entries(JSON.parse(json));
        return brief(pairs.map(([name, value]) => `${name}: ${show(value)}`).join(", "));
    } catch {
        return brief(json);
    }
}

/** @param {ToolCall} call @param {ToolEntry | undefined} result @param {boolean} isLaunched */
function toolCall(call, result, isLaunched) {
    const status = result?.status ?? (isLaunched ? "running" : "next");
    const text = { ok: "Done", next: "Not started" }[status] ?? label(status);
    return html`<details class="call ${status}">
        <summary>
            <span class="dot ${toneOf(status)}"></span><code class="line">${call.name}</code>
            <small class="line grow">${gist(call.arguments)}</small>
            ${badge(status, text)}
        </summary>
        <p class="caption">Arguments</p><pre class="excerpt" tabindex="0">${call.arguments}</pre>
        ${result ? html`<p class="caption">Result</p><pre class="excerpt" tabindex="0">${result.text}</pre>` : nothing}
    </details>`;
}
