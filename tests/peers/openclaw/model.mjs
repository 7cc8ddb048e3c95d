// An OpenAI-compatible model. The first word of the last message says what it does:
//   work   says "working" and the rest, and calls a tool once `/release` is fetched
//   ask    calls `ask_user`
//   fail   refuses the request
// Otherwise it repeats the messages and the tool results that came since it last spoke.
import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const gate = new EventEmitter();

function report(messages) {
    const news = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
    const from = (role) => news.filter((it) => it.role === role).map((it) => it.content);
    const after = from("tool").map((result) => `, after ${result}`);
    return `heard: ${from("user").join(" + ")}${after.join("")}`;
}

const server = createServer(async (request, response) => {
    if (request.url === "/release") {
        gate.emit("release");
        return response.end();
    }
    const { messages } = await json(request);
    const [word, ...rest] = messages.at(-1).content.split(" ");
    if (word === "fail") {
        return response.writeHead(400).end(JSON.stringify({ error: { message: "no way" } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta, reason = null) => {
        const choices = [{ index: 0, delta, finish_reason: reason }];
        response.write(`data: ${JSON.stringify({ choices })}\n\n`);
    };
    const call = (name, input) => {
        const details = { name, arguments: JSON.stringify(input) };
        send({ tool_calls: [{ index: 0, id: crypto.randomUUID(), function: details }] });
    };
    if (word === "work") {
        send({ content: `working ${rest.join(" ")}` });
        await once(gate, "release");
        call("session_status", {});
    } else if (word === "ask") {
        call("ask_user", { question: "Which one?" });
    } else {
        for (const content of report(messages).split(/(?<= )/)) {
            send({ content });
        }
    }
    send({}, "stop");
    response.end("data: [DONE]\n\n");
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
