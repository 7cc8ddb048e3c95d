// A model and an MCP server that do nothing until a test tells them to.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export async function eventually(what, find) {
    for (const end = Date.now() + 60_000; Date.now() < end; ) {
        const found = await find();
        if (found) return found;
        await new Promise((wake) => setTimeout(wake, 20));
    }
    throw new Error(`gave up waiting for ${what}`);
}

/** One request to the model. */
class Turn {
    constructor(messages, response) {
        this.messages = messages;
        this.response = response;
        response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    }

    #chunk(delta, reason = null) {
        const choices = [{ index: 0, delta, finish_reason: reason }];
        this.response.write(`data: ${JSON.stringify({ choices })}\n\n`);
    }

    say(content) {
        this.#chunk({ content });
        return this;
    }

    /** Each call is `[name, arguments]`. */
    end(...calls) {
        for (const [index, [name, given = {}]] of calls.entries()) {
            const call = { name, arguments: JSON.stringify(given) };
            this.#chunk({ tool_calls: [{ index, id: `c${index}`, function: call }] });
        }
        this.#chunk({}, calls.length ? "tool_calls" : "stop");
        this.response.end("data: [DONE]\n\n");
    }
}

export class Puppets {
    #turns = [];
    #calls = [];
    #server = createServer(async (request, response) => {
        if (request.method !== "POST") return response.writeHead(405).end();
        const body = await json(request).catch(() => undefined);
        if (!body) return;
        if (request.url === "/mcp") return this.#serveTools(body, response);
        const [turn, last] = [new Turn(body.messages, response), body.messages.at(-1).content];
        if (last.startsWith("echo ")) turn.say(last.slice(5)).end();
        else if (last.startsWith("[Background task")) turn.say("Noted.").end();
        else this.#turns.push(turn);
    });

    async start() {
        await once(this.#server.listen(0, "127.0.0.1"), "listening");
        return `http://127.0.0.1:${this.#server.address().port}`;
    }

    stop() {
        this.#server.close().closeAllConnections();
    }

    /** The request whose last message has this text in it. */
    turn(text) {
        return take(`a turn for "${text}"`, this.#turns, (it) =>
            it.messages.at(-1).content.includes(text),
        );
    }

    /** Resolves, once the tool has been called, to a function that gives its result. */
    async tool(name) {
        return (await take(`a call of ${name}`, this.#calls, (it) => it.name === name)).finish;
    }

    #serveTools({ id, method, params }, response) {
        const answer = (result) =>
            response
                .writeHead(200, { "content-type": "application/json" })
                .end(JSON.stringify({ jsonrpc: "2.0", id, result }));
        if (id === undefined) response.writeHead(202).end();
        else if (method === "initialize") {
            const serverInfo = { name: "puppet", version: "1" };
            answer({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo });
        } else if (method === "tools/list") {
            const tool = (name) => ({ name, inputSchema: { type: "object" } });
            answer({ tools: ["build", "test", "deploy"].map(tool) });
        } else if (method === "tools/call") {
            const finish = (text) => answer({ content: [{ type: "text", text }] });
            this.#calls.push({ name: params.name, finish });
        } else answer({});
    }
}

function take(what, list, matches) {
    return eventually(what, () => list.some(matches) && list.splice(list.findIndex(matches), 1)[0]);
}
