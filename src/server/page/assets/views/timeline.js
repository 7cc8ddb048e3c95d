// The last minutes of runs, one row for each session: each run's wait, its work and its steers.

import { html, nothing, repeat } from "../lib.js";
import { empty, sessionLink } from "./parts.js";
import { duration, some, toneOf } from "./words.js";

const MOST_ROWS = 40;

/** @param {Activity} activity @param {number} window in milliseconds */
export function timeline({ now, runs, lanes }, window) {
    /** @param {number} at */
    const place = (at) => Math.max(0, 100 - (100 * (now - at)) / window);
    /** @param {string} kind @param {number} from @param {number} to */
    const bar = (kind, from, to) =>
        place(to) > 0
            ? html`<i class=${kind} .style=${`right:${100 - place(to)}%;width:${place(to) - place(from)}%`}></i>`
            : nothing;

    /** @type {Map<string, unknown[]>} */
    const rows = new Map();
    /** @param {string} session @param {string} words @param {unknown[]} bars */
    const add = (session, words, bars) => {
        const drawn = html`<span role="img" aria-label=${words} title=${words}>${bars}</span>`;
        rows.set(session, [...(rows.get(session) ?? []), drawn]);
    };
    for (const { name, waiters } of lanes) {
        for (const { session, waitedMs, resuming } of waiters.slice(0, MOST_ROWS / 4)) {
            if (!session || !waitedMs || resuming) continue;
            add(session, `Has waited ${duration(waitedMs)} for lane ${name}`, [
                bar("waited", now - waitedMs, now),
            ]);
        }
    }
    for (const run of runs) {
        const [start, end] = [run.startedAt ?? now - window, run.endedAt ?? now];
        add(run.session, describe(run, end), [
            start - (run.queuedAt ?? start) > window / 500
                ? bar("waited", run.queuedAt ?? start, start)
                : nothing,
            bar(`worked ${toneOf(run.ending?.outcome ?? "running")}`, start, end),
            run.steeredAt.map((at) => bar("entered", at, at)),
        ]);
    }
    if (!rows.size) return html`<div class="card">${empty("Nothing has run in this time.")}</div>`;

    const shown = [...rows].slice(0, MOST_ROWS).sort(([a], [b]) => a.localeCompare(b));
    const count = window === 60_000 ? 4 : 5;
    const ticks = Array.from({ length: count }, (_, at) =>
        duration((window * (count - at)) / count).replace(/ 0[sm]$/, ""),
    );
    return html`<div class="card timeline" .style=${`--ticks:${count}`}>
        <ul class="legend" aria-hidden="true">
            <li><i class="waited"></i>Waiting</li><li><i class="worked active"></i>Working</li>
            <li><i class="worked good"></i>Answered</li><li><i class="worked plain"></i>Aborted</li>
            <li><i class="worked bad"></i>Failed</li><li><i class="entered"></i>A steer entered</li>
        </ul>
        <ul class="tracks" aria-label="Runs by session">
            ${repeat(
                shown,
                ([session]) => session,
                ([session, spans]) =>
                    html`<li><span class="line">${sessionLink(session)}</span><div class="track">${spans}</div></li>`,
            )}
        </ul>
        <div class="axis" aria-hidden="true">${ticks.map((tick) => html`<small>−${tick}</small>`)}<small>now</small></div>
        ${rows.size > MOST_ROWS || runs.length >= 200 ? html`<p class="hint">Only the latest runs are shown.</p>` : nothing}
    </div>`;
}

/** @param {RunSpan} run @param {number} end */
function describe({ lane, queuedAt, startedAt, ending, steeredAt }, end) {
    const parts = [
        `A run${lane ? ` in lane ${lane}` : ""}`,
        queuedAt && startedAt && `waited ${duration(startedAt - queuedAt)}`,
        startedAt && `worked ${duration(end - startedAt)}`,
        steeredAt.length && `took ${some(steeredAt.length, "steer")}`,
        ending?.outcome ?? "still running",
    ];
    return parts.filter(Boolean).join(", ");
}
