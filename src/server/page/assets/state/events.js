// The service's event stream. EventSource cannot send a token in a header, so this reads it.

import { account } from "./account.js";
import { request } from "./api.js";
import { redraw } from "./frame.js";

/** The service sends a comment every 15 s, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;
const LONGEST_PAUSE_MS = 4000;

export const connection = { isOffline: false };

/**
 * Follows the events for as long as someone is signed in. Whatever happened during a gap is read
 * afresh by `connected`. A hidden tab lets go, since a browser allows six connections to a host.
 * @param {{ connected: () => void, hear: (event: ServiceEvent) => void }} listener
 */
export async function follow({ connected, hear }) {
    let pause = 250;
    while (!account.isSignedOut) {
        if (document.hidden) {
            await until(document, "visibilitychange");
            continue;
        }
        const hangUp = new AbortController();
        const [end, { signal }] = [() => hangUp.abort(), hangUp];
        document.addEventListener("visibilitychange", end, { signal });
        addEventListener("offline", end, { signal });
        let silence = setTimeout(end, SILENCE_MS);
        let fellBehind = false;
        try {
            let isFirst = true;
            for await (const frames of framesOf(await request("GET", "events", { signal }))) {
                clearTimeout(silence);
                silence = setTimeout(end, SILENCE_MS);
                if (isFirst) {
                    [isFirst, pause, connection.isOffline] = [false, 250, false];
                    connected();
                }
                fellBehind = frames.some((frame) => frame.startsWith("event: missed"));
                if (fellBehind) break;
                for (const frame of frames) {
                    const data = frame.match(/^(?:id: \d+\n)?data: ([^\n]*)/)?.[1];
                    if (data) hear(JSON.parse(data));
                }
            }
        } catch {
            // However the stream ended, the next step is the same.
        }
        clearTimeout(silence);
        end();
        connection.isOffline = !document.hidden && !fellBehind;
        redraw();
        await until(window, "online", pause);
        pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
    }
}

/** The whole frames in each chunk of the body. @param {Response} response */
async function* framesOf({ body }) {
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
        rest += chunk.value;
        const frames = chunk.value.includes("\n") ? rest.split("\n\n") : [rest];
        rest = frames.pop() ?? "";
        yield frames;
    }
}

/** @param {EventTarget} target @param {string} type @param {number} [ms] at most */
function until(target, type, ms) {
    const signal = ms === undefined ? undefined : AbortSignal.timeout(ms);
    return new Promise((done) => {
        target.addEventListener(type, done, { once: true, signal });
        signal?.addEventListener("abort", done);
    });
}
