// Calls to the HTTP API, which is beside the page wherever that is mounted.

import { recall } from "./storage.js";

const PATIENCE_MS = 60_000;

/** What requests carry as their token, and what to do when the service refuses it. */
export const credential = {
    /** @type {string | undefined} */
    secret: recall("pass"),
    refused: () => {},
};

/** The service's refusal, or with status 0, its silence. */
export class Refusal extends Error {
    /** @param {number} status @param {string} message */
    constructor(status, message) {
        super(message);
        this.status = status;
    }
}

/** Whether the same request may succeed later. @param {unknown} error */
export const isPassing = (error) =>
    error instanceof Refusal && (error.status >= 500 || [0, 401, 408, 429].includes(error.status));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** A template tag that percent-encodes what is put into a path. @param {TemplateStringsArray} parts @param {string[]} names */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

/** @typedef {Record<string, string | number | boolean | null | undefined>} Params */

/** Adds the parameters that have a value. @param {string} route @param {Params} params */
export function withParams(route, params) {
    const given = Object.entries(params).filter(([, value]) => value);
    const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
    return given.length ? `${route}?${query}` : route;
}

/**
 * @typedef {{ body?: unknown, signal?: AbortSignal, secret?: string }} Options
 * @param {string} method @param {string} route under `/v1` @param {Options} options
 */
export async function request(method, route, { body, signal, secret = credential.secret }) {
    // The browser would resolve it, and cancelling the input `..` would name its session.
    if (/\/\.\.?(\/|$)/.test(route)) throw new Refusal(400, "A browser cannot name the id . or ..");
    const response = await fetch(`v1/${route}`, {
        method,
        cache: "no-store",
        signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
        body: JSON.stringify(body),
        headers: {
            ...(secret && { authorization: `Bearer ${secret}` }),
            ...(body !== undefined && { "content-type": "application/json" }),
        },
    }).catch(silence);
    if (response.ok) return response;
    if (response.status === 401 && secret === credential.secret) credential.refused();
    const said = await response.json().catch(() => undefined);
    const message = said?.error?.message ?? `The service answered ${response.status}.`;
    throw new Refusal(response.status, message);
}

/** @param {string} method @param {string} route @param {Options} options @returns {Promise<any>} */
export async function call(method, route, options = {}) {
    const response = await request(method, route, options);
    return response.status === 204 ? undefined : response.json().catch(silence);
}

/** @param {string} route @param {Params} params */
export const get = (route, params = {}) => call("GET", withParams(route, params));

/** @returns {never} */
function silence() {
    throw new Refusal(0, "The service cannot be reached.");
}
