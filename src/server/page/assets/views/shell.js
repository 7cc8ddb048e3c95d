// The frame around every view: navigation, the sessions, the connection and notices.

import { html, nothing } from "../lib.js";
import { account, homes, may, signOut } from "../state/account.js";
import { dismiss, notices } from "../state/actions.js";
import { credential } from "../state/api.js";
import { connection } from "../state/events.js";
import { focus, redraw } from "../state/frame.js";
import { chatHref, fullKey, href, nameOf, route } from "../state/route.js";
import { recall, remember } from "../state/storage.js";
import { chat, leaveChat } from "./chat.js";
import { lanes } from "./lanes.js";
import { ledger } from "./ledger.js";
import { button, empty, icon, iconButton } from "./parts.js";
import { sessions } from "./sessions.js";
import { signInForm } from "./signin.js";
import { label } from "./words.js";

/** On a narrow screen the sidebar is a drawer. */
let isMenuOpen = false;
/** @type {string} */
let lastSession = recall("session") ?? "";

/** Call it when the address has changed. */
export function arrive() {
    const { page, params } = route();
    isMenuOpen = false;
    if (params.task ?? params.flow) focus(".detail");
    else if (page === "chat" && matchMedia("(pointer: fine)").matches) focus("#message");
    else redraw();
}

export function page() {
    if (account.isSignedOut) return signInForm();
    if (!account.me) return html`<main class="door">${empty(account.trouble)}</main>`;
    if (!may("read")) return signInForm("This token lacks the scope `read`, which the page needs.");

    if (!homes().some((home) => lastSession.startsWith(home))) lastSession = `${homes()[0]}main`;
    const { page, params } = route();
    const section =
        page === "lanes" ? page : ["tasks", "flows", "audit"].includes(page) ? "tasks" : "chat";
    if (section !== "chat") leaveChat();
    else if (params.session && fullKey(params.session) !== lastSession) {
        lastSession = fullKey(params.session);
        remember("session", lastSession);
    }
    const title = `${section === "chat" ? nameOf(lastSession) : label(page)} · turnlane`;
    if (document.title !== title) document.title = title;

    const views = { chat: () => chat(lastSession), tasks: ledger, lanes };
    return html`<div class="shell ${isMenuOpen ? "menu-open" : ""}">
        ${sidebar(section)}
        <div class="scrim" @click=${() => showMenu(false)}></div>
        <main tabindex="-1" ?inert=${isMenuOpen}>
            <div class="menu-button">${iconButton("menu", "Menu", () => showMenu(true))}</div>
            ${views[section]()}
            <div role="status">${connection.isOffline ? OFFLINE : nothing}</div>
            <div class="notices" role="alert">${[...notices].map(notice)}</div>
        </main>
    </div>`;
}

const OFFLINE = html`<p class="offline">
    <strong>Offline.</strong> Reconnecting; what you send meanwhile is kept.
</p>`;

/** @param {boolean} isOpen */
function showMenu(isOpen) {
    isMenuOpen = isOpen;
    focus(isOpen ? ".sidebar [aria-current]" : ".menu-button button");
}

/** @param {string} section */
function sidebar(section) {
    /** @param {"chat" | "tasks" | "lanes"} name @param {string} target */
    const link = (name, target) =>
        html`<a href=${target} aria-current=${name === section ? "page" : nothing}>
            ${icon(name)}${label(name)}
        </a>`;
    /** @param {KeyboardEvent} event */
    const closeOnEscape = ({ key }) => key === "Escape" && isMenuOpen && showMenu(false);
    /** @param {{ target: Element }} event */
    const closeOnLink = ({ target }) => isMenuOpen && target.closest("a") && showMenu(false);
    const access = may("admin") ? "Full access" : may("write") ? "Can write" : "Read only";
    return html`<nav class="sidebar" aria-label="Main" @keydown=${closeOnEscape} @click=${closeOnLink}>
        ${button("Skip to content", () => focus("main"), "skip")}
        <div class="brand"><img src="page/icon.svg" alt="" />turnlane</div>
        <div class="pages">
            ${link("chat", chatHref(lastSession))}${link("tasks", href("tasks"))}
            ${link("lanes", href("lanes"))}
        </div>
        ${sessions(section === "chat" ? lastSession : undefined)}
        <div class="account">
            <span class="dot ${connection.isOffline ? "bad" : "good"}"></span>
            <div><strong class="line">${account.me?.principal}</strong><small>${access}</small></div>
            ${credential.secret ? button("Sign out", signOut, "quiet") : nothing}
        </div>
    </nav>`;
}

/** @param {{ text: string }} said */
const notice = (said) =>
    html`<div class="notice"><p>${said.text}</p>${iconButton("close", "Dismiss", () => dismiss(said))}</div>`;
