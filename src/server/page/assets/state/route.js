// Where the person is. It is all in the address's fragment, so each view can be linked to.

import { withParams } from "./api.js";

/** @typedef {{ page: string, params: Record<string, string | undefined> }} Route */

/** @returns {Route} */
export function route() {
    const [, page, query] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
    return { page: page ?? "chat", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} page @param {import("./api.js").Params} params */
export const href = (page, params = {}) => withParams(`#/${page}`, params);

/** This page, with some parameters changed. @param {import("./api.js").Params} change */
export const here = (change) => href(route().page, { ...route().params, ...change });

/** @param {string} session */
export const chatHref = (session) => href("chat", { session });

/** A bare name belongs to agent `main`. @param {string} name */
export const fullKey = (name) => (name.startsWith("agent:") ? name : `agent:main:${name}`);

/** @param {string} key */
export const agentOf = (key) => key.split(":")[1] ?? "main";

/** The key without its agent, and without most of a generated id. @param {string} key */
export const nameOf = (key) =>
    key.replace(/^agent:[^:]*:/, "").replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{6}/g, "…");
