// The list of sessions in the sidebar.

import { html, live, nothing, repeat } from "../lib.js";
import { homes, may } from "../state/account.js";
import { redraw } from "../state/frame.js";
import { outbox } from "../state/outbox.js";
import { query } from "../state/queries.js";
import { agentOf, chatHref } from "../state/route.js";
import { badge, button, icon, iconButton, sessionName, submitted } from "./parts.js";
import { age } from "./words.js";

const FEW = 100;
const MANY = 1000;

let search = "";
let limit = FEW;
/** Whether to list the sessions that no person has written in, such as subagents'. */
let showsAll = false;

/** @param {string | undefined} current */
export function sessions(current) {
    /** @type {Paged<SessionSummary> | undefined} */
    const page = query(showsAll ? "sessions" : "conversations", { limit }).value;
    const listed = (page?.items ?? []).toSorted((a, b) => b.updatedAt - a.updatedAt);
    for (const key of [...outbox.map(({ session }) => session), current]) {
        if (key && !listed.some((it) => it.key === key)) {
            listed.unshift({ key, runId: null, updatedAt: 0 });
        }
    }
    const wanted = search.trim();
    const found = listed.filter(({ key }) => key.toLowerCase().includes(wanted.toLowerCase()));
    const unlisted = wanted
        ? keysFor(wanted).filter((it) => !found.some(({ key }) => key === it))
        : [];
    /** @param {{ target: HTMLInputElement }} event */
    const typed = ({ target }) => change(() => (search = target.value));

    return html`<section class="sessions" aria-labelledby="sessions">
        <div class="row">
            <h2 id="sessions" class="caption">Sessions</h2>
            <button class="quiet small" aria-pressed=${showsAll} title="Also those of subagents and jobs"
                @click=${() => change(() => (showsAll = !showsAll))}>All</button>
            ${may("write") ? iconButton("plus", "New session", () => open(newName())) : nothing}
        </div>
        <form @submit=${submitted((name) => open(name.trim()))}>
            <input name="text" aria-label="Find or name a session" placeholder="Find or name a session"
                autocomplete="off" .value=${live(search)} @input=${typed} />
        </form>
        <ul>
            ${repeat(
                found,
                ({ key }) => key,
                (session) => item(session, session.key === current),
            )}
            ${unlisted.map(offer)}
            ${page?.next && limit === FEW ? html`<li>${button("Show more", () => change(() => (limit = MANY)), "quiet")}</li>` : nothing}
        </ul>
    </section>`;
}

/** @param {SessionSummary} session @param {boolean} isCurrent */
const item = (session, isCurrent) =>
    html`<li>
        <a href=${chatHref(session.key)} title=${session.key} aria-current=${isCurrent ? "true" : nothing}>
            <span class="line">${sessionName(session.key)}</span>${mark(session)}
        </a>
    </li>`;

/** @param {SessionSummary} session */
function mark({ key, runId, updatedAt }) {
    if (outbox.some((it) => it.session === key && it.refusal)) return badge("failed", "Not sent");
    if (runId) return html`<span class="dot active" role="img" aria-label="running"></span>`;
    return html`<small>${updatedAt ? age(updatedAt) : ""}</small>`;
}

/** @param {string} key */
const offer = (key) =>
    html`<li>
        <a href=${chatHref(key)} @click=${() => open(key)}>
            ${icon("next")}<span class="line">Open ${sessionName(key)}</span>
        </a>
    </li>`;

/** The keys that a name could mean, the likeliest first. @param {string} name */
function keysFor(name) {
    if (name.startsWith("agent:")) return [name];
    return homes().map((home) => {
        const asGiven = `agent:${agentOf(home)}:${name}`;
        return asGiven.startsWith(home) ? asGiven : home + name;
    });
}

const newName = () => `chat-${Date.now().toString(36).slice(-6)}`;

/** @param {string} name */
function open(name) {
    location.hash = chatHref(keysFor(name)[0] ?? name);
    change(() => (search = ""));
}

/** @param {() => unknown} step */
function change(step) {
    step();
    redraw();
}
