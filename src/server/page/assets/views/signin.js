// What someone sees who is not signed in.

import { html, nothing } from "../lib.js";
import { account, signIn } from "../state/account.js";
import { submitted } from "./parts.js";

const BY_LINK = html`<p>Where the service runs, this command prints a link that signs you in:</p>
    <pre class="excerpt">turnlane page</pre>`;

/** @param {string} reason why the person has to */
export function signInForm(reason = "") {
    const trouble = account.trouble || reason;
    return html`<main class="door">
        <form class="card" @submit=${submitted((token) => signIn(token.trim()))}>
            <img src="page/icon.svg" alt="" />
            <h1>Sign in to turnlane</h1>
            ${trouble ? html`<p class="trouble" role="alert">${trouble}</p>` : nothing}
            ${account.hasLinks ? BY_LINK : nothing}
            <label for="token">${account.hasLinks ? "Or paste a token" : "Paste a token"}</label>
            <div class="row">
                <input id="token" name="text" type="password" autocomplete="off" required />
                <button class="primary">Sign in</button>
            </div>
        </form>
    </main>`;
}
