// A service that dies, and a network that loses things.

import assert from "node:assert/strict";
import { eventually } from "./puppets.mjs";
import { gone, press, scene, sees, type } from "./stage.mjs";

scene("the page carries on when the service is restarted mid-run", async (stage) => {
    const page = await stage.open();
    await type(page, "work");
    (await stage.puppets.turn("work")).say("Half a");
    await type(page, "echo waited", "followup");
    await sees(page, ".queue li", "echo waited", "Queued #1");
    await sees(page, ".streaming", "Half a");

    stage.expectedFailures = /net::ERR_/;
    await stage.stop();
    await sees(page, ".offline", "Offline");
    await type(page, "echo typed offline");
    await sees(page, ".said", "echo typed offline", "Will retry");
    await page.locator("#message").fill("a draft");
    await stage.start();

    await gone(page, ".offline");
    await sees(page, ".said", "work", "Aborted", "the service died");
    await sees(page, ".said", "echo typed offline", "Answered");
    await gone(page, ".streaming");
    await press(await sees(page, ".queue li", "echo waited", "Interrupted"), "Resend");
    await sees(page, ".said", "echo waited", "Answered");
    assert.deepEqual(await stage.said("main"), ["work", "echo typed offline", "echo waited"]);
    await page.reload();
    assert.equal(await page.locator("#message").inputValue(), "a draft");
});

scene("text that streamed and was stored during a slow read is shown once", async (stage) => {
    const page = await stage.open();
    await type(page, "work");
    const turn = await stage.puppets.turn("work");
    await sees(page, ".said", "Consumed");
    const held = [];
    await page.route("**/v1/sessions/*", (route) => held.push(route));
    await stage.send("main", "/status");
    await eventually("a read", () => held.length);
    turn.say("Only once.").end(["ci__build"]);
    await stage.puppets.tool("build");
    await stage.send("main", "/queue");
    await page.route("**/v1/sessions/*", (route) => route.continue());
    for (const route of held) await route.continue();
    await sees(page, ".command", "debounce");
    await gone(page, ".streaming");
});

scene(
    "a message is neither lost nor doubled by a lost request, a lost answer or a refusal",
    async (stage) => {
        const page = await stage.open();
        stage.expectedFailures = /net::ERR_FAILED|status of 413/;
        const loseAnswers = () =>
            page.route("**/messages", async (route) => {
                if (route.request().postData().includes("arrives")) await route.fetch();
                await route.abort();
            });
        await loseAnswers();
        await type(page, "echo arrives");
        await sees(page, ".said", "echo arrives", "Answered");
        await type(page, "echo held up");
        await sees(page, ".said", "echo held up");
        await page.reload();
        await sees(page, ".said", "echo held up");
        await page.unrouteAll({ behavior: "wait" });
        await sees(page, ".said", "echo held up", "Answered");
        assert.deepEqual(await stage.said("main"), ["echo arrives", "echo held up"]);
        assert.equal(await page.locator(".said").count(), 2);

        // After ten minutes, only the one that did not arrive waits for a word.
        await loseAnswers();
        await type(page, "echo arrives too");
        await sees(page, ".said", "echo arrives too", "Answered");
        await type(page, "echo old");
        await sees(page, ".said", "echo old");
        await page.evaluate(() => {
            const later = Date.now() + 11 * 60_000;
            Date.now = () => later;
        });
        const old = await sees(page, ".said", "echo old", "Not sent");
        await page.unrouteAll({ behavior: "wait" });
        await press(old, "Retry");
        await sees(page, ".said", "echo old", "Answered");
        await gone(page, ".sessions .badge");

        const long = "too long ".repeat(20);
        await type(page, long);
        await press(await sees(page, ".said", "Not sent", "limits.text_bytes"), "Edit");
        await gone(page, ".left-out");
        assert.equal(await page.locator("#message").inputValue(), long);
    },
    "limits.text_bytes = 100",
);
