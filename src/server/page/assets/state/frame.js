// When things happen: one drawing for each frame, and one refresh in flight for each thing.

let draw = () => {};
let isDue = false;
/** @type {(() => void)[]} */
const afterwards = [];

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
    draw = drawPage;
    redraw();
}

/** Draws the page at the next frame. @param {() => void} [then] runs once it has */
export function redraw(then) {
    if (then) afterwards.push(then);
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
        isDue = false;
        draw();
        for (const step of afterwards.splice(0)) step();
    });
}

/** Draws the page, then moves the focus. @param {string} selector */
export function focus(selector) {
    redraw(() => /** @type {HTMLElement?} */ (document.querySelector(selector))?.focus());
}

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Runs its work at once when asked. All who ask meanwhile share one more run, after a pause. */
export class Refresher {
    /** Whether someone has asked since the latest run began. */
    isDue = false;
    #isBusy = false;
    #work;
    #pause;

    /** @param {() => Promise<void>} work must not reject @param {number} pause in milliseconds */
    constructor(work, pause) {
        this.#work = work;
        this.#pause = pause;
    }

    async ask() {
        this.isDue = true;
        if (this.#isBusy) return;
        this.#isBusy = true;
        while (this.isDue) {
            this.isDue = false;
            await this.#work();
            redraw();
            await sleep(this.#pause);
        }
        this.#isBusy = false;
    }
}
