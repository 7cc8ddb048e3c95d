// Starts the page: signs in, follows the service's events, and draws.

import { render } from "./lib.js";
import { identify, may } from "./state/account.js";
import { notify } from "./state/actions.js";
import { keepTrackOf } from "./state/conversation.js";
import { follow } from "./state/events.js";
import { drawWith, redraw } from "./state/frame.js";
import { openOutbox } from "./state/outbox.js";
import { dropUnshown, refresh } from "./state/queries.js";
import { nameOf, route } from "./state/route.js";
import { shownIn } from "./views/chat.js";
import { arrive, page } from "./views/shell.js";

drawWith(() => {
    render(page(), document.body);
    dropUnshown();
});
addEventListener("hashchange", () =>
    location.hash.startsWith("#code=") ? location.reload() : arrive(),
);

await identify();
arrive();
openOutbox(({ session, body }, receipt) => {
    const shown = shownIn(session);
    if (shown) return shown.acknowledge(body, receipt);
    keepTrackOf(session, receipt.id);
    if (receipt.state === "rejected") {
        notify(`A message to ${nameOf(session)} was rejected: ${receipt.error}.`);
    }
});

// Durations on the screen move on. No event tells of a slot that changes hands, so the lanes are
// read again for as long as they are in view.
setInterval(() => {
    if (document.hidden) return;
    if (route().page === "lanes") refresh("activity");
    redraw();
}, 1000);

if (may("read")) follow({ connected, hear });

function connected() {
    shownIn()?.catchUp();
    refresh();
    redraw();
}

/** @param {ServiceEvent} event */
function hear(event) {
    shownIn(event.session)?.hear(event);
    if (event.type === "task") refresh("tasks", "flows", "ledger", "status");
    else if (event.type === "session.deleted") refresh();
    else if (event.type === "input") refresh("sessions", "conversations", "inputs", "activity");
    else if (event.type === "run.ended") refresh("sessions", "conversations");
}
