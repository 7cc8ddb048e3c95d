// The lanes page. It answers "why has my message not started?".

import { html, nothing } from "../lib.js";
import { redraw } from "../state/frame.js";
import { query } from "../state/queries.js";
import { chatHref, here, route } from "../state/route.js";
import { badge, button, healthBadge, loaded, picker, sessionLink, sessionName } from "./parts.js";
import { opener, table } from "./table.js";
import { timeline } from "./timeline.js";
import { brief, duration, explain, label, some } from "./words.js";

const LISTED = 6;
/** In a lane with more slots than this, a cell stands for several. */
const MOST_CELLS = 32;
/** @type {[string, string][]} */
const WINDOWS = [
    ["1", "1 minute"],
    ["", "5 minutes"],
    ["15", "15 minutes"],
    ["60", "1 hour"],
];

/** @type {Set<string>} the tables that someone has asked to see whole */
const unfolded = new Set();

export function lanes() {
    const chosen = route().params.minutes;
    const minutes = WINDOWS.some(([value]) => value === chosen) ? Number(chosen) || 5 : 5;
    /** @type {Paged<InputRecord> | undefined} */
    const inputs = query("inputs", { limit: 200 }).value;
    /** @param {Activity} activity */
    const board = (activity) =>
        html`<h2>Why messages wait</h2>
            ${inputs ? waiting(inputs, activity) : nothing}
            <h2>Slots</h2>
            <div class="lanes">${activity.lanes.toSorted(inOrder).map(lane)}</div>
            ${flagged(activity)}
            <div class="row heading">
                <h2 class="grow">Runs</h2>
                ${picker("Last", WINDOWS, chosen, (value) => location.assign(here({ minutes: value })))}
            </div>
            ${timeline(activity, minutes * 60_000)}`;
    return html`<header class="bar"><div class="title"><h1>Lanes</h1></div></header>
        <div class="board" tabindex="0" role="region" aria-label="Lanes">
            <div>${loaded(query("activity", { window: `${minutes}m` }), board)}</div>
        </div>`;
}

/**
 * A table that leaves room for what follows it.
 * @template T @param {string} name @param {import("./table.js").Column<T>[]} columns
 * @param {T[]} items @param {(item: T) => string} idOf @param {string} none
 */
function shortTable(name, columns, items, idOf, none) {
    const shown = unfolded.has(name) ? items : items.slice(0, LISTED);
    const unfold = () => {
        unfolded.add(name);
        redraw();
    };
    return html`${table(name, columns, shown, idOf, none)}
        ${shown.length < items.length ? button(`Show ${items.length - LISTED} more`, unfold, "quiet") : nothing}`;
}

/** @param {Lane} a @param {Lane} b */
const inOrder = (a, b) => rank(a) - rank(b);

/** An order that stays put as the numbers change. @param {Lane} lane */
const rank = ({ name }) => ({ main: 0, subagent: 1, background: 3 })[name] ?? 2;

/** @param {Activity} activity */
function flagged({ runs, now }) {
    const isCalm = (/** @type {RunSpan} */ run) => Number(run.health === "session.long_running");
    const found = runs.filter((run) => run.health || run.ending?.cause === "watchdog");
    if (!found.length) return nothing;
    /** @param {RunSpan} run */
    const meaning = (run) => {
        if (!run.health) return "It was silent for too long, or had no live owner.";
        return isCalm(run)
            ? "It is making progress, or waits for a known reason."
            : "It has gone silent, and is aborted if that lasts.";
    };
    /** @type {import("./table.js").Column<RunSpan>[]} */
    const columns = [
        ["Health", "status", (run) => healthBadge(run.health ?? "aborted")],
        [
            "Session",
            "main wraps",
            (run) => opener(chatHref(run.session), sessionName(run.session), meaning(run)),
        ],
        [
            "Run time",
            "last",
            (run) => run.startedAt && duration((run.endedAt ?? now) - run.startedAt),
        ],
    ];
    found.sort((a, b) => isCalm(a) - isCalm(b));
    return html`<h2>Flagged by the watchdog</h2>
        ${shortTable("Flagged sessions", columns, found, (run) => run.runId, "")}`;
}

/** @param {Paged<InputRecord>} inputs @param {Activity} activity */
function waiting({ items, next }, activity) {
    const shown = items
        .filter((it) => it.state !== "consumed" && it.input.origin !== "internal")
        .reverse();
    /** @type {import("./table.js").Column<InputRecord>[]} */
    const columns = [
        ["State", "status", ({ state }) => badge(state)],
        [
            "Message",
            "main wraps",
            (it) => opener(chatHref(it.session), brief(it.input.text), reason(it, activity)),
        ],
        ["Session", "wide session", ({ session }) => sessionLink(session)],
        ["Waited", "last", ({ acceptedAt }) => duration(activity.now - acceptedAt)],
    ];
    return [
        shortTable(
            "Waiting messages",
            columns,
            shown,
            (it) => `${it.session} ${it.id}`,
            "No message is waiting.",
        ),
        next ? html`<p class="hint">Only the newest are listed.</p>` : nothing,
    ];
}

/** @param {InputRecord} record @param {Activity} activity */
function reason(record, { lanes, runs, now }) {
    const lane = lanes.find(({ name }) => name === record.input.lane);
    if (record.reason === "lane_full" && lane) {
        const place = lane.waiters.findIndex(({ session }) => session === record.session) + 1;
        const limit =
            lane.perTenant && lane.active < lane.slots
                ? `Its tenant has its whole share of lane ${lane.name} (${some(lane.perTenant, "slot")}).`
                : `Lane ${lane.name} is full (${some(lane.slots, "slot")}).`;
        return place ? `${limit} It is number ${place} of ${lane.waiting} in line.` : limit;
    }
    const started = runs.find((run) => run.session === record.session && !run.endedAt)?.startedAt;
    if (record.reason === "busy" && started) {
        return `Its session is busy with a run that began ${duration(now - started)} ago.`;
    }
    return `${label(explain(record))}.`;
}

/** @param {Lane} lane */
function lane({ name, slots, perTenant, active, waiting, holders, waiters }) {
    const cells = Array.from(
        { length: Math.min(slots, MOST_CELLS) },
        (_, at) =>
            html`<i class=${at * Math.max(1, slots / MOST_CELLS) < active ? "taken" : ""}></i>`,
    );
    return html`<div class="card lane">
        <div class="row">
            <h3 class="line grow">${name === "background" ? "background budget" : name}</h3>
            ${waiting ? badge("waiting", `${waiting.toLocaleString()} waiting`) : nothing}
        </div>
        <div class="slots" aria-hidden="true">${cells}</div>
        <small>${active} of ${some(slots, "slot")} in use${perTenant ? `, ${perTenant} for each tenant` : ""}</small>
        ${claims("Holding", holders, active, "active")}${claims("Waiting", waiters, waiting, "wait")}
    </div>`;
}

/** @param {string} name @param {Claim[]} known @param {number} count @param {Tone} tone */
function claims(name, known, count, tone) {
    if (!count) return nothing;
    const listed = known.slice(0, LISTED);
    const claim = (/** @type {Claim} */ { session, tenant, waitedMs, resuming }) =>
        html`<li class="row">
            <span class="dot ${tone}"></span>
            <span class="line grow">${session ? sessionLink(session) : tenant}</span>
            <small>${waitedMs === null ? "" : `${resuming ? "to resume, " : ""}${duration(waitedMs)}`}</small>
        </li>`;
    return html`<h4 class="caption">${name}</h4>
        <ol>${listed.map(claim)}</ol>
        ${count > listed.length ? html`<small>and ${(count - listed.length).toLocaleString()} more</small>` : nothing}`;
}
