// A queue for each session inside one global queue. Prints turns a second.
// Arguments: sessions, slots, milliseconds.

import PQueue from "p-queue";

const [sessions = 0, slots = 0, time = 0] = process.argv.slice(2).map(Number);
const lane = new PQueue({ concurrency: slots });

/**
 * @param {number} end
 * @returns {Promise<number>} How many turns one session took before `end`.
 */
async function converse(end) {
    const session = new PQueue({ concurrency: 1 });
    let done = 0;
    for (let turn = 0; performance.now() < end; turn++) {
        const answer = await session.add(() => lane.add(async () => done++));
        if (answer !== turn) throw new Error("work ran out of order");
    }
    return done;
}

/**
 * @param {number} milliseconds
 * @returns {Promise<number>} Turns a second.
 */
async function saturate(milliseconds) {
    const start = performance.now();
    const turns = await Promise.all(
        Array.from({ length: sessions }, () => converse(start + milliseconds)),
    );
    return (1000 * turns.reduce((sum, count) => sum + count)) / (performance.now() - start);
}

// The first pass is for the compiler.
await saturate(time / 2);
console.log(await saturate(time));
