// What a session's run and its background tasks have asked, and where a person answers.

import { html, live, nothing, repeat } from "../lib.js";
import { controls, may } from "../state/account.js";
import { draftOf, restore, writeAnswer } from "../state/drafts.js";
import { focus } from "../state/frame.js";
import { outbox, send } from "../state/outbox.js";
import { button, submitted } from "./parts.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** The line that the service puts before a task's question. */
const TASK_ASKS = /^\[(Background task .*) asks\]\n/;

/** @param {Conversation} conversation */
export function questions(conversation) {
    const { key, view } = conversation;
    // A question closed while it was being answered. The words are not thrown away.
    for (const [id, text] of Object.entries(draftOf(key).answers ?? {})) {
        if (!view || view.questions.some((it) => it.id === id) || !document.hasFocus()) continue;
        restore(key, text);
        writeAnswer(key, id, "");
    }
    return html`<div aria-live="polite">
        ${repeat(
            view?.questions ?? [],
            ({ id }) => id,
            (asked) => question(conversation, asked),
        )}
    </div>`;
}

/** @param {Conversation} conversation @param {Question} asked */
function question(conversation, asked) {
    const { text, approval, taskId, owner, route } = asked;
    const [line = "", who = "The agent"] = (taskId && text.match(TASK_ASKS)) || [];
    const whom = owner.sender ?? owner.principal;
    return html`<div class="question">
        <h2>${who} asks${route.channel ? ` ${whom} in ${route.channel}` : ""}${approval ? " for approval" : ""}</h2>
        <p class="plain" tabindex="0">${text.slice(line.length)}</p>
        ${may("write") ? reply(conversation, asked, whom) : nothing}
    </div>`;
}

/** @param {Conversation} conversation @param {Question} asked @param {string} whom */
function reply({ key, fresh }, asked, whom) {
    const { id, approval, route } = asked;
    // Those who share the page's own route and the run's permissions may answer for one another.
    if (!controls(asked) && (approval || route.channel)) {
        return html`<small>Only ${whom} or someone with full access can answer it here.</small>`;
    }
    const isAnswered = () =>
        [...outbox.filter((it) => !it.refusal), ...fresh.values()].some(
            ({ body }) => body.answers === id,
        );
    if (isAnswered()) return html`<small>Your answer is on its way.</small>`;
    /** It goes on the question's route, so the run's reply still reaches its conversation. @param {string} text */
    const answer = (text) => {
        if (isAnswered()) return;
        send(key, { text, answers: id, route });
        writeAnswer(key, id, "");
        focus("#message");
    };
    /** @param {{ target: HTMLInputElement }} event */
    const typed = ({ target }) => writeAnswer(key, id, target.value);
    return approval
        ? html`<div class="row">
              ${button("Approve", () => answer("yes"), "primary")}${button("Refuse", () => answer("no"))}
          </div>`
        : html`<form class="row" @submit=${submitted(answer)}>
              <input name="text" aria-label="Answer" placeholder="Your answer" autocomplete="off"
                  .value=${live(draftOf(key).answers?.[id] ?? "")} @input=${typed} />
              <button class="primary">Answer</button>
          </form>`;
}
