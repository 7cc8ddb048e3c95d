// Questions and approvals.

import assert from "node:assert/strict";
import { eventually } from "./puppets.mjs";
import { gone, holds, press, scene, sees, type } from "./stage.mjs";

const route = { channel: "chat", peer: "room" };

/** Starts a run as a remote worker, which can ask anything. Gives a function for its calls. */
async function claim(stage) {
    const post = (path, body = {}) => eventually(path, () => stage.api(`POST ${path}`, body));
    const { lease } = await post("leases");
    await post(`leases/${lease}/start`);
    return (call, body) => post(`leases/${lease}/${call}`, body);
}

scene("a question is answered, by keyboard alone", async (stage) => {
    const page = await stage.open();
    const tabTo = async (selector, key = "Tab") => {
        const isThere = () => page.evaluate((it) => document.activeElement.matches(it), selector);
        for (let presses = 0; !(await isThere()); presses++) {
            assert.ok(presses < 40, `the keyboard does not reach ${selector}`);
            await page.keyboard.press(key);
        }
    };
    await tabTo("#message");
    await page.keyboard.type("deploy\n");
    (await stage.puppets.turn("deploy")).end(["ask_user", { question: "Which region?" }]);
    await sees(page, ".question", "Which region?");
    await tabTo(".question input", "Shift+Tab");
    await page.keyboard.type("Oslo\n");
    await gone(page, ".question");
    (await stage.puppets.turn("Oslo")).say("Deployed.").end();
    await sees(page, ".said", "Oslo", "Answered");
    await tabTo("a[href='#/lanes']", "Shift+Tab");
    await page.keyboard.press("Enter");
    await sees(page, "h1", "Lanes");
});

scene(
    "an admin answers a run and a subagent that asked in another channel",
    async (stage) => {
        const page = await stage.open();
        const answer = async (text) => {
            await page.getByLabel("Answer").fill(text);
            await press(page, "Answer");
        };
        await stage.send("main", "deploy", { route, sender: "ann" });
        (await stage.puppets.turn("deploy")).end(["ask_user", { question: "Which region?" }]);
        await sees(page, ".question", "Which region?", "ann in chat");
        await answer("Oslo");
        (await stage.puppets.turn("Oslo")).say("Deployed.").end();
        await sees(page, ".said", "Oslo", "Answered");

        const input = { text: "dig", route, sender: "ann" };
        await stage.api("POST sessions/main/tasks", { input, agent: "crew", label: "digger" });
        const work = await claim(stage);
        const depth = work("steps/1", { type: "ask", text: "How deep?" });
        await sees(page, ".question h2", "digger", "ann in chat");
        await sees(page, ".rail li", "digger", "Asks: How deep?");
        await answer("Two metres");
        assert.equal((await depth).answer.text, "Two metres");
        await sees(page, ".said", "Two metres", "Answered");

        // Half an answer outlasts a reload, and its question.
        const stopped = assert.rejects(
            work("steps/2", { type: "ask", text: "How wide?" }),
            /run_stopped/,
        );
        await sees(page, ".question", "How wide?");
        await page.getByLabel("Answer").fill("About a");
        await page.reload();
        assert.equal(await page.getByLabel("Answer").inputValue(), "About a");
        await press(page, "Stop digger");
        await stopped;
        await work("finish", { error: "stopped" });
        await holds(page, "About a");
    },
    `agents.crew.runtime = "remote"`,
);

scene(
    "an approval is given or refused once, and only by the run's owner or an admin",
    async (stage) => {
        const [page, other] = [await stage.open(), await stage.open("writer")];
        await type(page, "clean up");
        const work = await claim(stage);
        for (const [step, choice] of ["Approve", "Refuse"].entries()) {
            const text = `Delete folder ${step}?`;
            const asked = work(`steps/${step + 1}`, { type: "approve", text });
            await sees(other, ".question", text, "Only admin");
            assert.equal(await other.locator(".question button").count(), 0);
            const card = await sees(page, ".question", text);
            await card.getByRole("button", { name: choice }).evaluate((button) => {
                button.click();
                button.click();
            });
            assert.equal((await asked).approved, choice === "Approve");
        }
        await work("finish", { text: "Done." });
        await sees(page, ".reply", "Done.");
        assert.equal(await page.locator(".said").count(), 3);
    },
    `agents.main.runtime = "remote"`,
);
