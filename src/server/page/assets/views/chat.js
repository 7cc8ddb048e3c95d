// One session: its transcript, what waits in it, the box to write in, and its agent's tasks.

import { html, keyed, nothing } from "../lib.js";
import { controls, may } from "../state/account.js";
import { act } from "../state/actions.js";
import { path } from "../state/api.js";
import { Conversation } from "../state/conversation.js";
import { outbox, send } from "../state/outbox.js";
import { agentOf, nameOf } from "../state/route.js";
import { composer, MODE_OPTIONS } from "./composer.js";
import { badge, healthBadge, icon, picker } from "./parts.js";
import { questions } from "./questions.js";
import { queue } from "./queue.js";
import { rail, railButton } from "./rail.js";
import { transcript } from "./transcript.js";
import { MODES } from "./words.js";

/** @type {Conversation | undefined} */
let shown;

/** The conversation on the screen, if it is that session's. @param {string} [session] */
export const shownIn = (session) => (!session || session === shown?.key ? shown : undefined);

export function leaveChat() {
    shown?.close();
    shown = undefined;
}

/** @param {string} key */
export function chat(key) {
    if (shown?.key !== key) leaveChat();
    shown ??= new Conversation(key);
    const thread = html`<div class="thread">
        ${transcript(shown)}
        <div class="dock">
            ${queue(shown)}${questions(shown)}
            ${may("write") ? composer(shown) : html`<p class="hint">This token can read, and not send.</p>`}
        </div>
    </div>`;
    return html`${heading(shown)}<div class="split">${keyed(key, thread)}${rail(agentOf(key))}</div>`;
}

/** @param {Conversation} conversation */
function heading({ key, view, open, consumed }) {
    const inputs = [...consumed, ...open.values()].filter(({ state }) => state !== "interrupted");
    const mayStop = may("admin") || inputs.some(({ input }) => controls(input.caller));
    const stop = html`<button class="danger" title="Stop the run, what waits, and its subagents"
        @click=${() => act("POST", path`sessions/${key}/abort`)}>${icon("stop")}<span class="wide">Stop</span></button>`;
    return html`<header class="bar">
        <div class="title session">
            <h1 class="line" title=${key}>${nameOf(key)}</h1>
            <small class="line wide">agent ${agentOf(key)}</small>
            <span class="phase">
                ${view ? badge(view.phase) : nothing}${view?.health ? healthBadge(view.health) : nothing}
            </span>
        </div>
        <div class="tools">
            ${view ? sessionMode(view) : nothing}
            ${view && view.phase !== "idle" && mayStop ? stop : nothing}
            ${railButton(agentOf(key))}
        </div>
    </header>`;
}

/** @param {SessionView} view */
function sessionMode({ key, mode, takesOverrides }) {
    if (!may("write") || !takesOverrides) return html`<small>Mode: ${MODES[mode].name}</small>`;
    const command = "/queue ";
    const asked = outbox.findLast((it) => it.session === key && it.body.text.startsWith(command));
    const chosen = asked?.body.text.slice(command.length) ?? mode;
    return picker("Session mode", MODE_OPTIONS, chosen in MODES ? chosen : mode, (name) =>
        send(key, { text: command + name }),
    );
}
