// Where a person writes: the next message, and answers to the run's questions.

import { html, live, nothing, repeat } from "../lib.js";
import { may } from "../state/account.js";
import { focus, redraw } from "../state/frame.js";
import { send } from "../state/outbox.js";
import { recall, remember } from "../state/storage.js";
import { button, icon, picker, submitOnEnter, submitted } from "./parts.js";
import { MODES } from "./words.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** @type {[string, string][]} */
export const MODE_OPTIONS = Object.entries(MODES).map(([mode, { name }]) => [mode, name]);

/** @type {Map<string, { text: string, mode?: Mode }>} what is being written in each session */
const drafts = new Map();

/** @param {string} session @returns {{ text: string, mode?: Mode }} */
const draftOf = (session) => drafts.get(session) ?? { text: recall(`draft ${session}`) ?? "" };

/** @param {string} session @param {{ text?: string, mode?: Mode }} change */
function write(session, change) {
    const draft = { ...draftOf(session), ...change };
    drafts.set(session, draft);
    remember(`draft ${session}`, draft.text || undefined);
    redraw();
}

/** Puts text back in the box, after whatever is there. @param {string} session @param {string} text */
export function restore(session, text) {
    write(session, { text: [draftOf(session).text, text].filter(Boolean).join("\n\n") });
    focus("#message");
}

/** @param {Conversation} conversation */
export function composer({ key, view }) {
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
    const effect = view?.questions.length
        ? ""
        : isBusy
          ? `It ${MODES[mode ?? view.mode].does}.`
          : "";

    return html`<form class="composer" @submit=${submitted(submit)}>
        <textarea id="message" name="text" rows="1" aria-label="Message"
            placeholder=${isBusy ? "Write while it works…" : "Write a message…"}
            .value=${live(text)} @input=${typed} @keydown=${submitOnEnter}></textarea>
        <div class="row">
            ${picker("This message", [["", "Session mode"], ...MODE_OPTIONS], mode, choose)}
            <small class="line wide">${effect}</small>
            <button class="primary square" aria-label="Send" title="Send (Enter)">${icon("send")}</button>
        </div>
    </form>`;
}

/** @param {Conversation} conversation */
export const questions = ({ key, view }) =>
    html`<div aria-live="polite">
        ${repeat(
            view?.questions ?? [],
            ({ id }) => id,
            (asked) => question(key, asked),
        )}
    </div>`;

/** @param {string} session @param {Question} asked */
function question(session, { id, text, approval, taskId }) {
    const slot = `${session} ${id}`;
    /** @param {string} text @param {HTMLFormElement} [form] */
    const answer = (text, form) => {
        send(session, { text, answers: id });
        form?.reset();
        drafts.delete(slot);
        focus("#message");
    };
    /** @param {{ target: HTMLInputElement }} event */
    const typed = ({ target }) => drafts.set(slot, { text: target.value });
    const controls = approval
        ? html`<div class="row">
              ${button("Approve", () => answer("yes"), "primary")}${button("Refuse", () => answer("no"))}
          </div>`
        : html`<form class="row" @submit=${submitted(answer)}>
              <input name="text" aria-label="Answer" placeholder="Your answer" autocomplete="off"
                  .value=${live(drafts.get(slot)?.text ?? "")} @input=${typed} />
              <button class="primary">Answer</button>
          </form>`;
    return html`<div class="question">
        <h2 class="caption">${taskId ? "A background task" : "The agent"} asks${approval ? " for approval" : ""}</h2>
        <p class="plain" tabindex="0">${text}</p>
        ${may("write") ? controls : nothing}
    </div>`;
}
