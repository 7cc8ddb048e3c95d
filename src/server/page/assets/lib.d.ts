// The types of lib.js, from the packages that vendor/ is copied from.

export { default as DOMPurify } from "dompurify";
export { html, nothing, render, svg } from "lit-html";
export { guard } from "lit-html/directives/guard.js";
export { keyed } from "lit-html/directives/keyed.js";
export { live } from "lit-html/directives/live.js";
export { repeat } from "lit-html/directives/repeat.js";
export { Lexer, Parser, Renderer, Token } from "marked";
