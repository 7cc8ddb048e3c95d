// What a button does: one request at a time for each target, and a notice if it is refused.

import { call, messageOf } from "./api.js";
import { redraw } from "./frame.js";
import { refresh } from "./queries.js";

const NOTICE_MS = 10_000;

/** @type {Set<{ text: string }>} */
export const notices = new Set();
/** @type {Set<string>} */
const underWay = new Set();

/** @param {string} text */
export function notify(text) {
    const notice = { text };
    notices.add(notice);
    setTimeout(() => dismiss(notice), NOTICE_MS);
    redraw();
}

/** @param {{ text: string }} notice */
export function dismiss(notice) {
    notices.delete(notice);
    redraw();
}

/**
 * @param {string} method @param {string} route @param {unknown} [body]
 * @returns {Promise<boolean>} whether it was done
 */
export async function act(method, route, body) {
    const target = `${method} ${route}`;
    if (underWay.has(target)) return false;
    underWay.add(target);
    try {
        await call(method, route, { body });
        return true;
    } catch (error) {
        notify(messageOf(error));
        return false;
    } finally {
        underWay.delete(target);
        refresh();
    }
}
