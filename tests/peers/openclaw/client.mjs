// Drives turnlane with `openclaw-node`.
import assert from "node:assert/strict";
import { OpenClawClient } from "openclaw-node";

const { OPENCLAW_GATEWAY_URL: url, OPENCLAW_GATEWAY_TOKEN: token } = process.env;
const client = new OpenClawClient({ url, token, autoReconnect: false });
const call = async (method, params) => (await client.request(method, params)).payload;
const sessionKey = "agent:main:node";
await client.connect();
assert.equal((await client.health()).ok, true);

assert.equal(await client.chatSync("one two", { sessionKey }), "heard: one two");
assert.equal(await client.chatSync("no session"), "heard: no session");
assert.match(await client.chatSync("/queue", { sessionKey }), /^mode followup/);
const chunks = await Array.fromAsync(client.chat("again", { sessionKey }));
const kinds = [...new Set(chunks.map(({ type }) => type))];
assert.deepEqual(kinds, ["agent_start", "text", "agent_end", "done"]);
assert.equal((await client.agentWait(chunks[0].runId)).terminalReply.text, "heard: again");
const failure = await Array.fromAsync(client.chat("fail", { sessionKey }));
assert.match(failure.find(({ type }) => type === "error").text, /no way/);

for await (const { type, runId } of client.chat("work hard", { sessionKey })) {
    if (type === "text") {
        const waits = await client.sessions.send(sessionKey, "and then");
        const { pendingInputs, inFlightRun } = await client.sessions.history(sessionKey);
        assert.equal(pendingInputs.items[0].runId, waits.runId);
        assert.equal(inFlightRun.runId, runId);
        assert.deepEqual((await client.chatAbort(sessionKey)).runIds, [waits.runId, runId]);
    }
}

assert.ok((await client.sessions.list()).sessions.some(({ key }) => key === sessionKey));
assert.equal((await client.sessions.describe(sessionKey)).session.model, "scripted");
assert.deepEqual((await client.agents.list()).agents, [{ id: "main" }]);
const [{ id: taskId }] = (await call("tasks.list", { status: "completed" })).tasks;
assert.equal((await call("tasks.get", { taskId })).task.result, "heard: again");
assert.equal((await call("tasks.cancel", { taskId })).cancelled, false);
for (const method of ["tasks.retry", "tasks.dismiss"]) {
    assert.equal((await call(method, { taskIds: [taskId] })).results[0].ok, false);
}
assert.deepEqual((await call("taskSuggestions.list")).suggestions, []);
await assert.rejects(client.sessions.delete(sessionKey), /missing scope: operator.admin/);
await client.disconnect();
console.log("ok: openclaw-node");
