// A model's Markdown, as elements that can do nothing. HTML in it is shown as text and an image
// becomes a link; what the parser makes is then sanitised as well.

import { DOMPurify, Lexer, Parser, Renderer } from "./lib.js";

/** Crafted text makes the parser slow, so past these sizes it is left plain. */
const LONGEST_PARAGRAPH = 10_000;
const LONGEST_TEXT = 300_000;
/** An unfinished block of up to this size is parsed again at each frame. */
const SMALL_BLOCK = 2000;

const TAGS = "p br hr h2 h3 h4 h5 h6 em strong del a code pre blockquote ul ol li";
const POLICY = {
    ALLOWED_TAGS: `${TAGS} table thead tbody tr th td`.split(" "),
    ALLOWED_ATTR: ["href", "align", "start"],
    ADD_URI_SAFE_ATTR: ["align", "start"],
    ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
    ALLOW_DATA_ATTR: false,
    ALLOW_ARIA_ATTR: false,
    RETURN_DOM_FRAGMENT: /** @type {const} */ (true),
};

DOMPurify.addHook("afterSanitizeAttributes", (element) => {
    if (element.hasAttribute("href")) {
        element.setAttribute("target", "_blank");
        element.setAttribute("rel", "noopener noreferrer");
        element.setAttribute("title", element.getAttribute("href") ?? "");
    }
    // These scroll sideways, so the keyboard must reach them.
    if (["PRE", "TABLE"].includes(element.tagName)) element.setAttribute("tabindex", "0");
});

class TextLexer extends Lexer {
    constructor() {
        super({ gfm: true, breaks: true });
        this.tokenizer.html = this.tokenizer.tag = () => undefined;
    }

    /** @override @param {string} text @param {import("./lib.js").Token[]} tokens */
    inlineTokens(text, tokens = []) {
        if (text.length <= LONGEST_PARAGRAPH) return super.inlineTokens(text, tokens);
        tokens.push({ type: "text", raw: text, text });
        return tokens;
    }
}

/** @type {Renderer} */
const renderer = new Renderer();
renderer.image = ({ href, text, raw }) => {
    const tokens = [{ type: "text", raw, text: `Image: ${text || href}` }];
    return renderer.link({ type: "link", raw, href, text, tokens });
};
renderer.checkbox = ({ checked }) => (checked ? "☑ " : "☐ ");
// The first level is the page's own.
renderer.heading = (token) =>
    Renderer.prototype.heading.call(renderer, { ...token, depth: Math.max(token.depth, 2) });

/** @param {string} text @returns {Node | string} */
function parse(text) {
    try {
        if (text.length <= LONGEST_TEXT) {
            const markup = Parser.parse(new TextLexer().lex(text), { renderer });
            return DOMPurify.sanitize(markup, POLICY) ?? "";
        }
    } catch {
        // Deep nesting overflows the parser's stack.
    }
    return Object.assign(document.createElement("p"), { className: "plain", textContent: text });
}

/** How much of the text is blocks that no later text can change. @param {string} text */
function finishedLength(text) {
    try {
        const blocks = text.length <= LONGEST_TEXT ? new TextLexer().blockTokens(text) : [];
        // The last may yet turn out to be more of the one before it, as `2` does with `. Next`.
        const open = blocks.filter(({ type }) => type !== "space").at(-2);
        const finished = open ? blocks.slice(0, blocks.indexOf(open)) : [];
        const source = finished.map(({ raw }) => raw).join("");
        return text.startsWith(source) ? source.length : 0;
    } catch {
        return 0;
    }
}

const container = () => Object.assign(document.createElement("div"), { className: "markdown" });

/** @param {string} text */
export function markdown(text) {
    const element = container();
    element.append(parse(text));
    return element;
}

/**
 * Text that is still being written. Finished blocks are parsed once. A large unfinished one is
 * parsed again only when it has grown by a quarter, so the whole costs time in step with its length.
 */
export class StreamedMarkdown {
    text = "";
    #element = container();
    #finishedNodes = 0;
    /** The text after the finished blocks, how much of it was parsed, and what is not shown yet. */
    #tail = "";
    #parsed = 0;
    #unshown = "";

    /** @param {string} more */
    append(more) {
        this.text += more;
        this.#unshown += more;
    }

    /** The element, brought up to date. */
    draw() {
        const [element, more] = [this.#element, this.#unshown];
        if (!more) return element;
        this.#tail += more;
        this.#unshown = "";
        if (this.#parsed > SMALL_BLOCK && this.#tail.length < this.#parsed * 1.25) {
            const last = element.lastElementChild ?? element;
            (last.querySelector(":scope > li:last-child, :scope > code:only-child") ?? last).append(
                more,
            );
            return element;
        }
        while (element.childNodes.length > this.#finishedNodes) element.lastChild?.remove();
        const finished = finishedLength(this.#tail);
        if (finished) element.append(parse(this.#tail.slice(0, finished)));
        this.#finishedNodes = element.childNodes.length;
        this.#tail = this.#tail.slice(finished);
        this.#parsed = this.#tail.length;
        element.append(parse(this.#tail));
        return element;
    }
}
