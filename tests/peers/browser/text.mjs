// Text from people, models and tools stays text.

import assert from "node:assert/strict";
import { go, press, scene, sees, type } from "./stage.mjs";

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script><b id="planted">bold</b>`;

scene("hostile markup stays text in every view", async (stage) => {
    const page = await stage.open();
    const isInert = async () => {
        const made =
            "#planted, main :is(script, iframe, style, [onerror], img:not([src='page/icon.svg']))";
        assert.equal(await page.locator(made).count(), 0);
    };
    const session = encodeURIComponent(MARKUP);
    await go(page, `#/chat?session=${session}`);
    await sees(page, "h1", MARKUP);
    await type(page, MARKUP);
    const reply = `${MARKUP}\n\n<iframe srcdoc="x"></iframe><style>*{display:none}</style>

![pixel](${stage.puppetsUrl}/pixel.png) [script](javascript:alert(3)) [data](data:text/html,x)
[inside](v1/status) [fine](${stage.puppetsUrl}/page 'a" onclick="alert(4)') END`;
    const turn = (await stage.puppets.turn(MARKUP)).say(reply);
    await sees(page, ".streaming", MARKUP, "END");
    await isInert();

    turn.end(
        ["ci__build", { MARKUP }],
        ["sessions_spawn", { task: MARKUP, label: MARKUP }],
        ["ask_user", { question: MARKUP }],
    );
    (await stage.puppets.tool("build"))(MARKUP);
    await sees(page, ".question", MARKUP);
    await stage.send(session, `/queue followup ${MARKUP}`, { sender: MARKUP });
    await (await sees(page, ".call", "ci__build", "Done")).click();
    for (const place of [
        ".bubble",
        ".markdown",
        ".call pre",
        ".rail .name",
        ".queue li",
        ".sessions li",
    ]) {
        await sees(page, place, MARKUP);
    }
    const targets = await page
        .locator(".markdown a[href]")
        .evaluateAll((all) => all.map((a) => a.href));
    assert.deepEqual(targets, [`${stage.puppetsUrl}/pixel.png`, `${stage.puppetsUrl}/page`]);
    await isInert();

    await stage.send(session, "dots", { id: "..", sender: "ann" });
    await press(await sees(page, ".queue li", "dots"), "Cancel");
    await sees(page, ".notice", "cannot name");

    await page.locator(".rail .name").click();
    await sees(page, ".detail h2", MARKUP);
    await isInert();
    for (const view of ["flows", "lanes"]) {
        await go(page, `#/${view}`);
        await sees(page, `[aria-label=${view} i] td.main`, MARKUP);
        await isInert();
    }

    // The policy would hold even if the page's own code did not.
    stage.expectedFailures = /TrustedHTML/;
    await assert.rejects(page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP));
});

scene("a reply is followed as it streams, unless the reader has scrolled back", async (stage) => {
    const page = await stage.open();
    await type(page, "write");
    const turn = await stage.puppets.turn("write");
    const write = async (from, to) => {
        for (let line = from; line <= to; line++) turn.say(`Line ${line}.`).say("\n\n");
        return (await sees(page, ".streaming p", `Line ${to}.`)).boundingBox();
    };
    const [last, box] = [await write(1, 100), await page.locator(".scroller").boundingBox()];
    assert.ok(last.y > box.y && last.y < box.y + box.height);

    const line = page.getByText("Line 20.");
    await line.scrollIntoViewIfNeeded();
    await page.getByLabel("Go to the end").waitFor();
    const stays = async ({ y }) => assert.ok(Math.abs((await line.boundingBox()).y - y) < 3);
    const place = await line.boundingBox();
    await write(101, 200);
    await stays(place);
    turn.end();
    await sees(page, ".phase", "Idle");
    await stays(place);
});

scene(
    "streamed Markdown ends as it would whole, and is parsed in step with its length",
    async (stage, t) => {
        const page = await stage.open();
        const figures = await page.evaluate(async () => {
            const { Lexer } = await import("/page/lib.js");
            const { markdown, StreamedMarkdown } = await import("/page/markdown.js");
            const { lex } = Lexer.prototype;
            let parsed = 0;
            Lexer.prototype.lex = function (text) {
                parsed += text.length;
                return lex.call(this, text);
            };
            const stream = (text, step) => {
                const streamed = new StreamedMarkdown();
                parsed = 0;
                for (let at = 0; at < text.length; at += step) {
                    streamed.append(text.slice(at, at + step));
                    streamed.draw();
                }
                return streamed.draw();
            };
            const mixed =
                "# A\n\none *two*\n\n1. a\n\n2. b\n\n```\nx\n\ny\n```\n\n| a |\n|---|\n| b |\n\n> q\n\nend\n\n";
            const same =
                stream(mixed.repeat(2), 1).innerHTML === markdown(mixed.repeat(2)).innerHTML;
            const long = {
                mixed: mixed.repeat(600),
                code: `\`\`\`\n${"let x;\n".repeat(8000)}`,
                list: "- item\n".repeat(8000),
            };
            const times = Object.entries(long).map(([name, text]) => {
                stream(text, 100);
                return [name, parsed / text.length];
            });
            const began = performance.now();
            for (const crafted of ["*a ", "[", "> ", "- ", "`a``", "|a", "<a "])
                markdown(`${crafted.repeat(2400)}\n\n`.repeat(30));
            return { same, times, craftedMs: Math.round(performance.now() - began) };
        });
        t.diagnostic(JSON.stringify(figures));
        assert.ok(figures.same);
        // Parsing it whole at each of its 500 or more steps would give 250 or more.
        for (const [name, times] of figures.times)
            assert.ok(times >= 0.5 && times < 10, `${name}: ${times}`);
    },
);
