// The task rail, the tasks page and the lanes page.

import assert from "node:assert/strict";
import { eventually } from "./puppets.mjs";
import { go, gone, press, scene, sees, type } from "./stage.mjs";

scene("a subagent is stopped from the rail, which has its agent's tasks only", async (stage) => {
    await stage.spawn("agent:support:desk", "reply to the ticket", "elsewhere");
    const page = await stage.open();
    await type(page, "look into it");
    const spawn = ["sessions_spawn", { task: "read the logs", label: "logs" }];
    (await stage.puppets.turn("look into it")).end(spawn);
    (await stage.puppets.turn("accepted")).say("Started.").end();
    (await stage.puppets.turn("read the logs")).say("Reading").end(["ci__build"]);
    await sees(page, ".rail [aria-label=Active] li", "logs", "Running", "calling ci__build");

    await press(page, "Stop logs");
    await sees(page, ".rail [aria-label=Finished] li", "logs", "Cancelled");
    assert.equal(await page.locator(".rail li").count(), 1);
    await page.getByRole("link", { name: "Transcript" }).click();
    await sees(page, ".said", "read the logs", "Aborted");
    await page.locator(".rail-button").click();
    await gone(page, ".rail");
});

scene("the tasks page filters, cancels, retries and dismisses", async (stage) => {
    await stage.send("main", "work");
    await stage.puppets.turn("work");
    const page = await stage.open();
    await go(page, "#/tasks");
    await sees(page, ".board", "Nothing is running");
    await stage.spawn("other", "never ends", "slow");
    const { taskId } = await stage.spawn("main", "echo 42", "quick");
    await sees(page, "[aria-label=Recent] tr", "quick", "Succeeded", "42");
    await page.getByLabel("Status").selectOption("running");
    await sees(page, "[aria-label=Running] tr", "slow");
    assert.equal(await page.locator("tbody tr").count(), 1);
    await press(page, "Cancel slow");
    await sees(page, ".board", "No task matches");

    // Cancelling the update that carries a result blocks its delivery.
    const block = async () => {
        const { id } = await eventually("the update", async () =>
            (await stage.api("GET inputs?session=main")).items.find(
                (it) => it.task?.result === taskId,
            ),
        );
        await stage.api(`DELETE sessions/main/inputs/${id}`);
    };
    await block();
    await page.getByRole("link", { name: "Audit" }).click();
    await (await sees(page, "tr", "quick", "delivery_failed")).getByRole("link").click();
    await press(page, "Retry");
    await sees(page, ".detail", "Session queued");
    await block();
    await press(page, "Dismiss");
    await sees(page, ".detail", "Dismissed");
    await sees(page, ".board", "finds nothing");

    await stage.api("POST sessions/main/flows", { goal: "migrate" });
    await page.getByRole("link", { name: "Flows" }).click();
    await page.getByRole("link", { name: "migrate" }).click();
    await press(page, "Cancel flow");
    await sees(page, "tr", "migrate", "Cancelled");
});

scene(
    "the lanes page says why a message has not started",
    async (stage) => {
        await stage.send("hog", "work");
        const turn = await stage.puppets.turn("work");
        await stage.send("first", "echo ahead");
        const page = await stage.open();
        await type(page, "echo mine");
        await page.getByRole("link", { name: "its lane is full" }).click();
        await sees(
            page,
            "tr",
            "echo mine",
            "Lane main is full (1 slot). It is number 2 of 2 in line.",
        );
        await sees(page, ".lane", "1 of 1 slot in use", "hog", "2 waiting");
        await sees(page, "[aria-label='Flagged sessions'] tr", "hog", "Long running");

        await stage.send("hog", "echo steer");
        turn.say("Done.").end();
        await sees(page, ".board", "No message is waiting");
        await page
            .getByRole("img", { name: /lane main, waited .*took 1 steer, answered/ })
            .locator(".entered")
            .waitFor();
    },
    `lanes.main = 1
    watchdog = { interval = "100ms", warn_after = "100ms" }`,
);
