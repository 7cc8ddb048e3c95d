// What is being written in each session. A browser's tabs share it, so that what one has sent is
// not left in the other to be sent again.

import { focus, redraw } from "./frame.js";
import { recall, remember, watch } from "./storage.js";

/**
 * `answers` is by the question's id.
 * @typedef {{ text: string, mode?: Mode, answers?: Record<string, string> }} Draft
 */

/** @type {Map<string, Draft>} those that storage had no room for */
const unstored = new Map();

watch("draft ", () => redraw());

/** @param {string} session @returns {Draft} */
export const draftOf = (session) =>
    unstored.get(session) ?? { text: "", ...recall(`draft ${session}`) };

/** @param {string} session @param {Partial<Draft>} change */
export function write(session, change) {
    const draft = { ...draftOf(session), ...change };
    const isBlank = !draft.text && !draft.mode && !Object.values(draft.answers ?? {}).some(Boolean);
    if (remember(`draft ${session}`, isBlank ? undefined : draft)) unstored.delete(session);
    else unstored.set(session, draft);
    redraw();
}

/** @param {string} session @param {string} question @param {string} text */
export function writeAnswer(session, question, text) {
    const answers = Object.entries({ ...draftOf(session).answers, [question]: text });
    write(session, { answers: Object.fromEntries(answers.filter(([, text]) => text)) });
}

/** Puts text back in the box, after whatever is there. @param {string} session @param {string} text */
export function restore(session, text) {
    write(session, { text: [draftOf(session).text, text].filter(Boolean).join("\n\n") });
    focus("#message");
}
