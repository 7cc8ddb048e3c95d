// Messages that the service has not acknowledged. Each gets its id and is stored before it is
// sent, so that sending it again, from this tab or another, neither loses nor doubles it.

import { account } from "./account.js";
import { notify } from "./actions.js";
import { call, isPassing, messageOf, path } from "./api.js";
import { Refresher, redraw } from "./frame.js";
import { keysUnder, recall, remember, watch } from "./storage.js";

/** An older message may no longer be wanted, so it waits for the person's word. */
const STALE_MS = 10 * 60_000;
const RETRY_MS = 1000;

/**
 * @typedef {{ id: string, text: string, mode?: Mode, answers?: string, route?: ChannelRoute }} Body
 * @typedef {{ session: string, body: Body, at: number, delay?: string, refusal?: string }} Letter
 */

/** @type {Letter[]} oldest first */
export const outbox = [];

/** @type {(letter: Letter, receipt: Receipt) => void} */
let acknowledged = () => {};

/** @type {ReturnType<typeof setTimeout> | undefined} */
let nextTry;
const sender = new Refresher(flush, 0);
const shelf = () => `outbox ${JSON.stringify(account.me?.principal)} `;

/** Takes up what an earlier visit left, and keeps in step with other tabs. @param {typeof acknowledged} listener */
export function openOutbox(listener) {
    acknowledged = listener;
    outbox.push(...keysUnder(shelf()).flatMap((key) => recall(key) ?? []));
    outbox.sort((a, b) => a.at - b.at);
    sender.ask();
    watch(shelf(), adopt);
    addEventListener("beforeunload", (event) => {
        if (outbox.some(({ body }) => !recall(shelf() + body.id))) event.preventDefault();
    });
}

/** Follows another tab's change. This one sends too, since that one may close. @param {string} id */
function adopt(id) {
    /** @type {Letter | undefined} */
    const stored = recall(shelf() + id);
    const own = outbox.find(({ body }) => body.id === id);
    if (own && stored) Object.assign(own, { refusal: undefined }, stored);
    else if (own) outbox.splice(outbox.indexOf(own), 1);
    else if (stored) outbox.push(stored);
    clearTimeout(nextTry);
    nextTry = setTimeout(() => sender.ask(), RETRY_MS);
    redraw();
}

/** @param {string} session @param {Omit<Body, "id">} message */
export function send(session, message) {
    // `randomUUID` is missing on plain HTTP beyond loopback. The time keeps the ids in order.
    const random = crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36);
    const id = `page-${Date.now().toString(36)}-${random}`;
    const letter = { session, body: { id, ...message }, at: Date.now() };
    outbox.push(letter);
    retry(letter);
}

/** @param {Letter} letter */
export function retry(letter) {
    update(letter, { at: Date.now(), refusal: undefined });
    sender.ask();
}

/** @param {Letter} letter */
export function discard(letter) {
    if (outbox.includes(letter)) outbox.splice(outbox.indexOf(letter), 1);
    remember(shelf() + letter.body.id, undefined);
    redraw();
}

/** @param {Letter} letter @param {Partial<Letter>} change */
function update(letter, change) {
    if (!outbox.includes(letter)) return;
    remember(shelf() + letter.body.id, Object.assign(letter, change));
    redraw();
}

/** Sends in order. A message that has to wait holds up the later ones of its session only. */
async function flush() {
    clearTimeout(nextTry);
    const heldUp = new Set();
    for (const letter of [...outbox]) {
        if (!outbox.includes(letter) || account.isSignedOut) continue;
        if (letter.refusal || heldUp.has(letter.session)) continue;
        if (Date.now() - letter.at > STALE_MS) {
            update(letter, { refusal: "The service did not acknowledge it in ten minutes." });
            continue;
        }
        try {
            const route = path`sessions/${letter.session}/messages`;
            /** @type {Receipt} */
            const receipt = await call("POST", route, { body: letter.body });
            discard(letter);
            acknowledged(letter, receipt);
            if (!receipt.reply) receipt.notices?.forEach(notify);
        } catch (error) {
            if (isPassing(error)) heldUp.add(letter.session);
            update(letter, { [isPassing(error) ? "delay" : "refusal"]: messageOf(error) });
        }
    }
    if (heldUp.size) nextTry = setTimeout(() => sender.ask(), RETRY_MS);
}
