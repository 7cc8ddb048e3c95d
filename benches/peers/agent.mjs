// The agent that the peers run. It is the same as `InOrder` in benches/suite/http.rs.

/** @type {Map<string, number>} */
const turns = new Map();

/**
 * Answers a session's next message, and no other.
 * @param {string} session
 * @param {string} text
 * @returns {{reply: {text: string}}}
 */
export function answer(session, text) {
    const turn = turns.get(session) ?? 0;
    turns.set(session, turn + 1);
    const isNext = text.startsWith(`Message ${turn}:`);
    return { reply: { text: isNext ? `Done. ${text}` : `Expected message ${turn}.` } };
}
