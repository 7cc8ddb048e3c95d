// Where a person writes the next message.

import { html, live } from "../lib.js";
import { isMine } from "../state/account.js";
import { draftOf, write } from "../state/drafts.js";
import { send } from "../state/outbox.js";
import { icon, picker, submitOnEnter, submitted } from "./parts.js";
import { MODES } from "./words.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** @type {[string, string][]} */
export const MODE_OPTIONS = Object.entries(MODES).map(([mode, { name }]) => [mode, name]);

/** @param {Conversation} conversation */
export function composer(conversation) {
    const { key, view } = conversation;
    const { text, mode } = draftOf(key);
    /** @param {string} text @param {HTMLFormElement} form */
    const submit = (text, form) => {
        send(key, { text, mode: draftOf(key).mode });
        write(key, { text: "", mode: undefined });
        // At once, or a second Enter before the next frame would send the text again.
        /** @type {HTMLTextAreaElement} */ (form.elements.namedItem("text")).value = "";
        document.querySelector(".scroller")?.scrollTo({ top: 0 });
    };
    /** @param {{ target: HTMLTextAreaElement }} event */
    const typed = ({ target }) => write(key, { text: target.value });
    const choose = (/** @type {string} */ name) =>
        write(key, { mode: /** @type {Mode} */ (name) || undefined });
    const isBusy = view && view.phase !== "idle";

    return html`<form class="composer" @submit=${submitted(submit)}>
        <textarea id="message" name="text" rows="1" aria-label="Message"
            placeholder=${isBusy ? "Write while it works…" : "Write a message…"}
            .value=${live(text)} @input=${typed} @keydown=${submitOnEnter}></textarea>
        <div class="row">
            ${picker("This message", [["", view ? `Default (${MODES[view.mode].name})` : "Default"], ...MODE_OPTIONS], mode, choose)}
            <small class="line wide">${isBusy ? effect(conversation, mode ?? view.mode) : ""}</small>
            <button class="primary square" aria-label="Send" title="Send (Enter)">${icon("send")}</button>
        </div>
    </form>`;
}

/**
 * What a message will do in a busy session. Of someone else's run, only the service can say.
 * @param {Conversation} conversation @param {Mode} mode
 */
function effect({ view, consumed }, mode) {
    const isOwn = consumed.every(
        ({ input }) => isMine(input.caller.owner) && !input.route?.channel,
    );
    const asked = view?.questions[0];
    if (!isOwn || asked?.taskId) return "";
    if (asked) return asked.approval ? "Anything but a yes refuses." : "It answers the question.";
    return `It ${MODES[mode].does}.`;
}
