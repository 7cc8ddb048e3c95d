// The libraries. Each file under vendor/ is a copy from the version in .ci/package.json.

export { default as DOMPurify } from "./vendor/dompurify/dist/purify.es.mjs";
export { guard } from "./vendor/lit-html/directives/guard.js";
export { keyed } from "./vendor/lit-html/directives/keyed.js";
export { live } from "./vendor/lit-html/directives/live.js";
export { repeat } from "./vendor/lit-html/directives/repeat.js";
export { html, nothing, render, svg } from "./vendor/lit-html/lit-html.js";
export { Lexer, Parser, Renderer } from "./vendor/marked/lib/marked.esm.js";
