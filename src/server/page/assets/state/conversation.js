// One session, as the chat shows it. An event only says that something has changed: the session's
// view is then read again, and the transcript up to the entry that the view names, so the two
// always agree. Streamed text alone is taken from events.

import { StreamedMarkdown } from "../markdown.js";
import { get, isPassing, messageOf, path } from "./api.js";
import { Refresher, redraw } from "./frame.js";
import { recall, remember } from "./storage.js";

/** @typedef {import("./outbox.js").Body} Body */

const PAGE = 100;
/** How many entries stay loaded as new ones come: while the end is followed, and otherwise. */
const MOST_ENTRIES = 400;
const MOST_WHILE_READING = 2000;
const MOST_ASIDES = 30;
const LONGEST_PREVIEW = 1 << 20;
const OPEN = ["queued", "steering", "interrupted"];

const encoder = new TextEncoder();
const bytesOf = (/** @type {string} */ text) => encoder.encode(text).length;

/**
 * No list has the inputs that ended outside a transcript, so the browser keeps the ids of those
 * that have or yet may.
 * @param {string} session @param {string[]} ids
 */
const keep = (session, ids) =>
    remember(`asides ${session}`, ids.length ? ids.slice(-2 * MOST_ASIDES) : undefined);

/** For a message to a session that is not on the screen. @param {string} session @param {string} id */
export const keepTrackOf = (session, id) =>
    keep(session, [...(recall(`asides ${session}`) ?? []), id]);

export class Conversation {
    /** @type {SessionView | undefined} */
    view;
    /** @type {Entry[]} the end of the transcript */
    entries = [];
    /** @type {number | null} the cursor of what comes before that */
    earlier = null;
    /** @type {Map<string, InputRecord>} the inputs that have not ended */
    open = new Map();
    /** @type {InputRecord[]} those that the run has */
    consumed = [];
    /** @type {Map<string, InputRecord>} those that are in no entry: commands, answers, removals */
    asides = new Map();
    /** @type {Map<string, { body: Body, receipt: Receipt }>} acknowledged, and not yet read back */
    fresh = new Map();
    /** @type {Map<string, InputStatus>} the latest events, which are ahead of anything read */
    heard = new Map();
    preview = new StreamedMarkdown();
    /** It rises when the stored messages need drawing again. */
    version = 0;
    isAtEnd = true;
    error = "";

    /** @type {Set<string>} ids that may be asides */
    #unplaced;
    /** @type {Delta[]} */
    #deltas = [];
    /** The preview's length in bytes, which is how a delta says where it belongs. */
    #offset = 0;
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    #retry;
    #isClosed = false;
    #isReading = false;
    #hadGap = true;
    #inputsChanged = true;
    #refresher = new Refresher(() => this.#read(), 30);

    /** @param {string} key */
    constructor(key) {
        this.key = key;
        this.#unplaced = new Set(recall(`asides ${key}`));
        this.#refresher.ask();
    }

    close() {
        this.#isClosed = true;
    }

    /** Reads everything again, after a time without events. */
    catchUp() {
        for (const id of [...this.open.keys(), ...this.asides.keys()]) this.#unplaced.add(id);
        for (const entry of this.entries) {
            const status = entry.role === "user" && this.heard.get(entry.inputs[0] ?? "");
            if (status) entry.statuses = [status];
        }
        this.heard.clear();
        this.#hadGap = this.#inputsChanged = true;
        this.#refresher.ask();
    }

    /** @param {ServiceEvent} event */
    hear(event) {
        if (event.type === "task") return;
        if (event.type === "delta") {
            this.#deltas.push(event);
            return this.#stream();
        }
        if (event.type === "session.deleted") {
            [this.entries, this.earlier] = [[], null];
            for (const known of [this.asides, this.heard, this.#unplaced]) known.clear();
        } else if (event.type === "input") {
            this.heard.set(event.id, event);
            this.#unplaced.add(event.id);
        }
        this.#inputsChanged ||= ["input", "session.deleted"].includes(event.type);
        this.#refresher.ask();
    }

    /** @param {Body} body @param {Receipt} receipt */
    acknowledge(body, receipt) {
        this.fresh.set(receipt.id, { body, receipt });
        keepTrackOf(this.key, receipt.id);
        this.#unplaced.add(receipt.id);
        this.#inputsChanged = true;
        this.#refresher.ask();
    }

    /** Whether the input is shown from what the service has said of it. @param {string} id */
    shows(id) {
        const has = (/** @type {Entry} */ it) => it.role === "user" && it.inputs.includes(id);
        return this.open.has(id) || this.asides.has(id) || this.entries.some(has);
    }

    async loadEarlier() {
        const cursor = this.earlier;
        const page = await this.#history(cursor, PAGE);
        if (cursor !== this.earlier) return;
        [this.entries, this.earlier] = [[...page.items, ...this.entries], page.next];
        this.version++;
        redraw();
    }

    async #read() {
        const [hadGap, inputsChanged] = [this.#hadGap, this.#inputsChanged];
        const unplaced = [...this.#unplaced];
        this.#hadGap = this.#inputsChanged = false;
        this.#unplaced.clear();
        // The view will have these, or the message that they were part of will be stored.
        this.#deltas = [];
        this.#isReading = true;
        clearTimeout(this.#retry);
        try {
            /** @type {SessionView} */
            const view = await get(path`sessions/${this.key}`);
            const [end, { open, consumed }] = await Promise.all([
                this.#readEnd(view.lastEntry, hadGap),
                inputsChanged ? this.#readOpen() : this,
                hadGap && this.#readUnsettled(),
            ]);
            const asides = await this.#readAsides(unplaced, view, end.items, open);
            this.#join(end);
            this.#adopt(view, open, asides);
            this.consumed = consumed;
            for (const id of unplaced) this.fresh.delete(id);
            this.error = "";
        } catch (error) {
            for (const id of unplaced) this.#unplaced.add(id);
            this.#hadGap = this.#inputsChanged = true;
            if (!isPassing(error)) this.error = messageOf(error);
            else if (!this.#isClosed) this.#retry = setTimeout(() => this.#refresher.ask(), 2000);
        }
        this.#isReading = false;
        this.#stream();
    }

    /** @param {number | null} cursor @param {number} limit @returns {Promise<Paged<Entry>>} */
    #history(cursor, limit) {
        return get(path`sessions/${this.key}/history`, { cursor, limit });
    }

    /**
     * The entries up to `last`: usually the few that are new, and otherwise a whole page.
     * @param {number | null} last @param {boolean} whole @returns {Promise<Paged<Entry>>}
     */
    async #readEnd(last, whole) {
        const known = this.entries.at(-1)?.id;
        if (last === null) return { items: [], next: null };
        if (whole || known === undefined) return this.#history(last, PAGE);
        if (last === known) return { items: [], next: known };
        const few = await this.#history(last, 6);
        return (few.next ?? known) <= known ? few : this.#history(last, PAGE);
    }

    async #readOpen() {
        /** @type {Paged<InputRecord>} */
        const { items } = await get("inputs", { session: this.key, limit: 1000 });
        const waiting = items.filter(({ state }) => OPEN.includes(state)).reverse();
        const consumed = items.filter(({ state }) => state === "consumed");
        return { open: new Map(waiting.map((record) => [record.id, record])), consumed };
    }

    /** @param {string} id @returns {Promise<InputRecord | undefined>} nothing if it has been pruned */
    #readInput(id) {
        return get(path`sessions/${this.key}/inputs/${id}`).catch((error) => {
            if (isPassing(error)) throw error;
        });
    }

    /** A message that was being worked on may have ended unheard, further back than one page. */
    async #readUnsettled() {
        for (const entry of this.entries.filter((it) => it.role === "user")) {
            const status = entry.statuses?.[0];
            if (!status || ![...OPEN, "consumed"].includes(status.state)) continue;
            const record = await this.#readInput(status.id);
            entry.statuses = record && [record];
        }
    }

    /**
     * @param {string[]} ids @param {SessionView} view @param {Entry[]} end
     * @param {Map<string, InputRecord>} open @returns {Promise<InputRecord[]>}
     */
    async #readAsides(ids, view, end, open) {
        const said = [...this.entries, ...end].flatMap((it) =>
            it.role === "user" ? it.inputs : [],
        );
        const placed = new Set([...said, ...view.waiting.map(({ id }) => id), ...open.keys()]);
        const others = ids.filter((id) => !placed.has(id)).slice(-MOST_ASIDES);
        const records = await Promise.all(others.map((id) => this.#readInput(id)));
        return records.flatMap((it) =>
            it?.input.origin === "person" && !OPEN.includes(it.state) ? it : [],
        );
    }

    /** Puts the end after the loaded entries, or in their place if there is a hole between. @param {Paged<Entry>} end */
    #join({ items, next }) {
        const kept = this.entries.findLastIndex(({ id }) => id === next) + 1;
        const hasGrown = kept + items.length > this.entries.length;
        if (!kept) this.earlier = next;
        this.entries = [...this.entries.slice(0, kept), ...items];
        const most = this.isAtEnd ? MOST_ENTRIES : MOST_WHILE_READING;
        if (this.entries.length > most && (this.isAtEnd || hasGrown)) {
            const gone = this.entries.splice(0, this.entries.length - most + PAGE);
            this.earlier = gone.at(-1)?.id ?? null;
        }
    }

    /** @param {SessionView} view @param {Map<string, InputRecord>} open @param {InputRecord[]} asides */
    #adopt(view, open, asides) {
        // An input that has just left the queue is still in the view, and keeps its text.
        for (const { id } of view.waiting) {
            const record = open.get(id) ?? this.open.get(id);
            if (record) open.set(id, record);
        }
        for (const record of asides) this.asides.set(record.id, record);
        this.asides = new Map([...this.asides].slice(-MOST_ASIDES));
        this.heard = new Map([...this.heard].slice(-2 * MOST_WHILE_READING));
        if (!this.#isClosed) {
            keep(this.key, [...this.asides.keys(), ...open.keys(), ...this.#unplaced]);
        }

        const text = view.preview?.text ?? "";
        if (!text.startsWith(this.preview.text)) this.preview = new StreamedMarkdown();
        this.preview.append(text.slice(this.preview.text.length));
        [this.view, this.open, this.#offset] = [view, open, bytesOf(text)];
        this.version++;
    }

    /** Adds the deltas that follow on from the view. They wait while a newer view is on its way. */
    #stream() {
        if (this.#isReading || this.#refresher.isDue) return;
        for (const { runId, offset, text } of this.#deltas.splice(0)) {
            if (runId !== this.view?.runId || this.#offset > LONGEST_PREVIEW) continue;
            if (offset === this.#offset) {
                this.preview.append(text);
                this.#offset += bytesOf(text);
            } else if (offset === 0 || offset > this.#offset) {
                return void this.#refresher.ask();
            }
        }
        redraw();
    }
}
