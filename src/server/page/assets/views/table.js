// Tables of records, and the controls that filter and page them.

import { html, nothing, repeat } from "../lib.js";
import { here, route } from "../state/route.js";
import { empty, picker } from "./parts.js";
import { label } from "./words.js";

/**
 * A column's `kind` is its class: `main` takes the spare width, and `wide` is left out when the
 * table is narrow.
 * @template T @typedef {[title: string, kind: string, cell: (item: T) => unknown]} Column
 */

/**
 * @template T @param {string} name @param {Column<T>[]} columns @param {T[]} items
 * @param {(item: T) => string} idOf @param {string} none what to say if there are no items
 */
export function table(name, columns, items, idOf, none) {
    if (!items.length) return html`<div class="card">${empty(none)}</div>`;
    const { task, flow } = route().params;
    const row = (/** @type {T} */ item) =>
        html`<tr class=${idOf(item) === (task ?? flow) ? "chosen" : ""}>
            ${columns.map(([, kind, cell]) => html`<td class=${kind}>${cell(item)}</td>`)}
        </tr>`;
    return html`<div class="card table">
        <table aria-label=${name}>
            <thead><tr>${columns.map(([title, kind]) => html`<th class=${kind}><span>${title}</span></th>`)}</tr></thead>
            <tbody>${repeat(items, idOf, row)}</tbody>
        </table>
    </div>`;
}

/** A record's name, which opens it, over a line about it. @param {string} target @param {string} title @param {string} [note] */
export const opener = (target, title, note) =>
    html`<a class="line name" href=${target}>${title || "(no text)"}</a>${note ? html`<small class="line">${note}</small>` : nothing}`;

/** A picker for one of the address's parameters. @param {string} param @param {string} values */
export function filter(param, values) {
    /** @type {[string, string][]} */
    const options = values.split(" ").map((value) => [value, label(value)]);
    return picker(label(param), [["", "All"], ...options], route().params[param], (value) => {
        location.hash = here({
            [param]: value,
            cursor: undefined,
            task: undefined,
            flow: undefined,
        });
    });
}

/** @param {Paged<unknown>} page */
export const pager = ({ next }) =>
    html`<div class="row pager">
        ${route().params.cursor ? html`<a class="button" href=${here({ cursor: undefined })}>Newest</a>` : nothing}
        ${next ? html`<a class="button" href=${here({ cursor: next })}>Older</a>` : nothing}
    </div>`;
