// Lists and records that a view shows. A view names what it needs each time that it is drawn;
// that is fetched once, kept fresh while it is named, and dropped when it no longer is.

import { get, isPassing, messageOf, withParams } from "./api.js";
import { Refresher } from "./frame.js";

const PAUSE_MS = 400;
const RETRY_MS = 5000;

/** @template T @typedef {{ value?: T, error?: string }} Answer */

/** @type {Map<string, Answer<any> & { refresher: Refresher, isShown: boolean }>} */
const queries = new Map();

/** @param {string} route @param {import("./api.js").Params} params @returns {Answer<any>} */
export function query(route, params = {}) {
    const url = withParams(route, params);
    const entry = queries.get(url) ?? start(url);
    entry.isShown = true;
    return entry;
}

/** Fetches again whatever is shown from these routes, or from all. @param {string[]} routes */
export function refresh(...routes) {
    for (const [url, { refresher }] of queries) {
        if (!routes.length || routes.some((route) => url.startsWith(route))) refresher.ask();
    }
}

/** Call it after each drawing. */
export function dropUnshown() {
    for (const [url, entry] of queries) {
        if (!entry.isShown) queries.delete(url);
        entry.isShown = false;
    }
}

/** @param {string} url */
function start(url) {
    /** @type {Answer<any> & { refresher: Refresher, isShown: boolean }} */
    const entry = { refresher: new Refresher(load, PAUSE_MS), isShown: true };
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    let retry;
    async function load() {
        clearTimeout(retry);
        try {
            [entry.value, entry.error] = [await get(url), undefined];
        } catch (error) {
            // What was last known stays while the service is away.
            if (isPassing(error))
                retry = setTimeout(() => queries.get(url)?.refresher.ask(), RETRY_MS);
            else entry.value = undefined;
            entry.error = messageOf(error);
        }
    }
    queries.set(url, entry);
    entry.refresher.ask();
    return entry;
}
