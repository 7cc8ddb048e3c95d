// Steering, and the inputs that wait.

import assert from "node:assert/strict";
import { press, scene, sees, type } from "./stage.mjs";

scene("a steer lets the running tool finish and skips the rest", async (stage) => {
    const page = await stage.open();
    await type(page, "ship it");
    const turn = (await stage.puppets.turn("ship it")).say("On **it**");
    await sees(page, ".streaming strong", "it");
    await sees(page, ".said", "ship it", "Consumed");

    await page.reload();
    await sees(page, ".streaming", "On it");
    turn.say(", héllo").say(" again.");
    await sees(page, ".streaming", "On it, héllo again.");
    turn.end(["ci__build"], ["ci__test"], ["ci__deploy"]);
    await sees(page, ".call", "ci__build", "Running");
    await sees(page, ".call", "ci__test", "Not started");

    await type(page, "staging only");
    await sees(page, ".queue li", "staging only", "Steering");
    (await stage.puppets.tool("build"))("built");
    await sees(page, ".said", "staging only", "Steered the run", "Consumed");
    assert.deepEqual(await page.locator(".call .badge").allInnerTexts(), [
        "Done",
        "Skipped",
        "Skipped",
    ]);
    (await stage.puppets.turn("staging only")).say("Staging it is.").end();
    await sees(page, ".said", "staging only", "Answered");
    await sees(page, ".phase", "Idle");
    assert.deepEqual(await page.locator(".markdown").allInnerTexts(), [
        "On it, héllo again.",
        "Staging it is.",
    ]);
});

scene(
    "waiting inputs are edited, moved, promoted and cancelled, and another browser sees it",
    async (stage) => {
        const [page, other] = [await stage.open(), await stage.open("writer")];
        await type(page, "work");
        const turn = await stage.puppets.turn("work");
        await page.getByLabel("Session mode").selectOption("followup");
        await sees(other, ".command", "mode followup");
        assert.equal(await other.getByLabel("Session mode").inputValue(), "followup");
        for (const text of ["one", "two", "three", "four"]) await type(page, `echo ${text}`);
        await sees(other, ".queue li", "echo four", "Queued #4", "the session is busy");
        assert.equal(await other.locator(".queue button").count(), 0, "they are not the writer's");

        await press(await sees(page, ".queue li", "echo two"), "Edit");
        await page.getByLabel("New text").fill("echo second");
        await page.keyboard.press("Enter");
        await sees(other, ".queue li", "echo second", "Queued #2", "edited");
        await press(await sees(page, ".queue li", "echo three"), "Move to the front");
        await sees(other, ".queue li", "echo three", "Queued #1");
        await press(await sees(page, ".queue li", "echo one"), "Cancel");
        await sees(other, ".said", "echo one", "Cancelled");
        await press(await sees(page, ".queue li", "echo four"), "Steer the run with it");
        await sees(other, ".queue li", "echo four", "Steering");

        // An edit that comes too late goes back to the box.
        await press(await sees(page, ".queue li", "echo second"), "Edit");
        await page.getByLabel("New text").fill("never saved");
        turn.say("Done.").end();
        await sees(page, ".said", "echo second", "Answered");
        assert.equal(await page.locator("#message").inputValue(), "never saved");
        assert.deepEqual(await stage.said("main"), [
            "work",
            "echo four",
            "echo three",
            "echo second",
        ]);
        await page.reload();
        await sees(page, ".said", "echo one", "Cancelled");
    },
);

scene(
    "a message has its own mode, is summarized past the cap, and Stop ends the run",
    async (stage) => {
        const page = await stage.open();
        await type(page, "work");
        const turn = await stage.puppets.turn("work");
        await type(page, "early", "followup");
        await type(page, "late", "followup");
        await sees(page, ".queue li", "early", "it will be summarized");
        turn.end();
        await sees(page, ".said", "early", "Summarized");
        await stage.puppets.turn("The queue was full");
        await type(page, "urgent", "interrupt");
        await sees(page, ".said", "late", "Superseded");
        await stage.puppets.turn("urgent");
        await press(page, "Stop");
        await sees(page, ".said", "urgent", "Aborted", "someone stopped the run");
    },
    "queue.cap = 1",
);
