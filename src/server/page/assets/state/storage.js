// What the browser keeps. Storage belongs to one origin, port included; the mount path keeps two
// services behind one host apart.

const PREFIX = `turnlane ${location.pathname} `;

/** @param {string} key @returns {any} */
export function recall(key) {
    try {
        return JSON.parse(localStorage.getItem(PREFIX + key) ?? "null") ?? undefined;
    } catch {
        return undefined;
    }
}

/**
 * Stores `value`, or removes the key if that is undefined. Storage may be full or switched off.
 * @param {string} key @param {unknown} value @returns {boolean} whether it was stored
 */
export function remember(key, value) {
    try {
        if (value === undefined) localStorage.removeItem(PREFIX + key);
        else localStorage.setItem(PREFIX + key, JSON.stringify(value));
        return true;
    } catch {
        return false;
    }
}

/** @param {string} start @returns {string[]} the keys that begin with it */
export function keysUnder(start) {
    try {
        const own = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + start));
        return own.map((key) => key.slice(PREFIX.length));
    } catch {
        return [];
    }
}

/**
 * Calls `heed` with the rest of the key whenever another tab changes one that begins with `start`.
 * @param {string} start @param {(rest: string) => void} heed
 */
export function watch(start, heed) {
    addEventListener("storage", ({ key }) => {
        if (key?.startsWith(PREFIX + start)) heed(key.slice(PREFIX.length + start.length));
    });
}
