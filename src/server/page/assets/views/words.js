// The service's names and numbers, in words.

/** @type {Record<Mode, { name: string, does: string }>} */
export const MODES = {
    steer: { name: "Steer", does: "enters the run at its next step" },
    followup: { name: "Follow up", does: "waits for a turn of its own" },
    collect: { name: "Collect", does: "shares a turn with its neighbours" },
    interrupt: { name: "Interrupt", does: "stops the run and goes next" },
    "steer-backlog": { name: "Steer and follow up", does: "steers, then gets a turn too" },
};

/** @type {Record<string, string>} */
const WAITS = {
    busy: "the session is busy",
    lane_full: "its lane is full",
    quiet_window: "waiting for a pause in the messages",
    incompatible: "the run has another route or other permissions",
    not_steerable: "the run takes no steering",
    stopping: "the run is stopping",
    folded: "the queue is full, so it will be summarized",
    next_turn: "it goes with the next turn",
    delivering: "it is being delivered",
    no_worker: "no worker is connected",
    workers_busy: "every worker is busy",
};

/** @type {Record<string, string>} */
const CAUSES = {
    cancelled: "someone stopped the run",
    interrupt: "a later message interrupted the run",
    timeout: "the run's time ran out",
    watchdog: "the run was silent for too long",
    shutdown: "the service shut down during the run",
    crash: "the service died during the run",
    fault: "the session restarted after a fault",
};

/** @type {Record<string, string>} */
const STATES = {
    steering: "enters the run at its next step",
    superseded: "a later message replaced it",
    dropped: "the queue was full",
    summarized: "the agent got a summary of it",
    interrupted: "the service stopped before it ran",
    uncertain: "it may not have reached the agent",
};

/** @type {[Tone, string][]} */
const TONES = [
    ["active", "running consumed"],
    ["steer", "steering"],
    ["wait", "queued waiting stopping skipped interrupted uncertain warn long_running"],
    ["good", "answered succeeded ok"],
    ["bad", "failed error denied rejected dropped timed_out lost blocked stalled stuck"],
];

/** The colour of any state of an input, a call, a task or a flow. @param {string} state */
export const toneOf = (state) =>
    TONES.find(([, states]) => states.split(" ").includes(state))?.[0] ?? "plain";

/** `timed_out` as `Timed out`. @param {string} name */
export const label = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Why an input is in its state. @param {InputStatus} status */
export function explain({ state, reason, cause, error }) {
    if (reason) return WAITS[reason] ?? reason.replaceAll("_", " ");
    return error ?? (cause ? (CAUSES[cause] ?? cause) : STATES[state]) ?? "";
}

/** @param {number} ms */
export function duration(ms) {
    const seconds = Math.max(0, Math.floor(ms / 1000));
    const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
    if (seconds < 60) return seconds ? `${seconds}s` : "<1s";
    if (minutes < 60) return `${minutes}m ${seconds % 60}s`;
    return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d`;
}

/** A rough age, such as `5m`. @param {number} at */
export const age = (at) =>
    Date.now() - at < 60_000 ? "now" : (duration(Date.now() - at).split(" ")[0] ?? "");

/** @param {number} at */
export const ago = (at) => (age(at) === "now" ? "just now" : `${age(at)} ago`);

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} at */
export const date = (at) => DATE.format(at);

/** The time of day, with the date unless it is recent. @param {number} at */
export const clock = (at) => (Date.now() - at < 12 * 3_600_000 ? CLOCK : DATE).format(at);

/** @param {number} count @param {string} noun */
export const some = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** The start of a text, for a place that shows one line. @param {string} text */
export const brief = (text) => (text.length > 200 ? `${text.slice(0, 200)}…` : text);
