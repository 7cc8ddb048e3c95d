// A model for Codex that speaks the Responses API on loopback. It keeps no state: the last line of
// the newest user message says what it does.
//
//   run COMMAND        calls the shell tool, and waits up to 30 s for its output
//   work COMMAND       the same, and then says what it has heard
//   escalate COMMAND   the same, asking to leave the sandbox
//   patch FILE         adds that file with apply_patch
//   ask QUESTION       calls request_user_input
//   slow MS ...        streams "thinking", then goes on as below after MS milliseconds
//   hang               streams "thinking" and never ends
//   fail               answers 400
//
// After a tool it says "result: " and the tool's output. Otherwise it says "heard: " and every user
// message in the history, joined by " | ", with "[image]" for an image.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

// Codex adds user messages of its own, and image labels, each in a tag.
const isCodexs = (part) => /^(<|# AGENTS\.md)/.test(part.text ?? "");
const partsOf = (item) => (item.role === "user" ? item.content.filter((it) => !isCodexs(it)) : []);
const textOf = (item) =>
    partsOf(item)
        .map((part) => part.text ?? "[image]")
        .join(" + ");

const shell = (cmd, more) => ["exec_command", { cmd, login: false, yield_time_ms: 30000, ...more }];
const tools = {
    run: (cmd) => shell(cmd),
    work: (cmd) => shell(cmd),
    patch: (file) =>
        shell(
            `apply_patch <<END\n*** Begin Patch\n*** Add File: ${file}\n+new\n*** End Patch\nEND`,
        ),
    escalate: (cmd) =>
        shell(cmd, { sandbox_permissions: "require_escalated", justification: "why" }),
    ask: (question) => {
        const options = ["red", "blue"].map((label) => ({ label, description: `in ${label}` }));
        return ["request_user_input", { questions: [{ id: "q", header: "Q", question, options }] }];
    },
};

async function respond(request, response) {
    const { input } = await json(request);
    const last = input.findLast((item) => textOf(item) || item.type === "function_call_output");
    const [, verb, rest] = /^(\S*) ?(.*)$/.exec(
        textOf(last ?? {})
            .split("\n")
            .at(-1),
    );
    if (verb === "fail") {
        response.writeHead(400, { "content-type": "application/json" });
        return response.end(JSON.stringify({ error: { message: "the model refuses" } }));
    }

    const id = randomUUID();
    const send = (type, fields) =>
        response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    send("response.created", { response: { id } });
    if (Object.hasOwn(tools, verb)) {
        const [name, values] = tools[verb](rest);
        const call = { call_id: `call_${id}`, name, arguments: JSON.stringify(values) };
        send("response.output_item.done", { item: { type: "function_call", ...call } });
    } else {
        const message = { type: "message", role: "assistant", id: `msg_${id}` };
        send("response.output_item.added", { item: { ...message, content: [] } });
        const opening = verb === "slow" || verb === "hang" ? "thinking " : "";
        if (opening) {
            send("response.output_text.delta", { delta: opening });
            if (verb === "hang") return;
            await sleep(Number.parseInt(rest, 10));
        }
        const heard = input.map(textOf).filter(Boolean);
        const isResult = last?.output !== undefined && !heard.at(-1).startsWith("work ");
        const delta = isResult ? `result: ${last.output}` : `heard: ${heard.join(" | ")}`;
        send("response.output_text.delta", { delta });
        const content = [{ type: "output_text", text: opening + delta }];
        send("response.output_item.done", { item: { ...message, content } });
    }
    send("response.completed", { response: { id } });
    response.end();
}

const server = createServer((request, response) => {
    respond(request, response).catch((error) => {
        console.error(error);
        response.destroy();
    });
});
server.listen(0, "127.0.0.1", () => {
    console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
