// The parts of import.sh that need JavaScript:
//   model        an OpenAI-compatible model that has OpenClaw spawn one subagent
//   port         prints a free port
//   compare DIR  compares OpenClaw's lists of tasks and flows with turnlane's
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

function model() {
    let hasSpawned = false;
    const server = createServer(async (request, response) => {
        const asked = JSON.stringify(await json(request));
        let delta = { content: "There are 42 양." };
        if (!hasSpawned && asked.includes("Please delegate")) {
            hasSpawned = true;
            const input = JSON.stringify({ task: "Count the sheep.", label: "sheep" });
            const call = { name: "sessions_spawn", arguments: input };
            delta = { tool_calls: [{ index: 0, id: "call_1", type: "function", function: call }] };
        }
        const choice = { index: 0, delta, finish_reason: delta.content ? "stop" : "tool_calls" };
        response.writeHead(200, { "content-type": "text/event-stream" });
        response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
    });
    server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
}

function port() {
    const server = createServer().listen(0, "127.0.0.1", () => {
        console.log(String(server.address().port));
        server.close();
    });
}

function compare(folder) {
    const read = (name) => readFileSync(`${folder}/${name}`, "utf8");
    const same = (list, ours, theirs, fields) => {
        const pick = (file) =>
            JSON.parse(read(file))[list].map((record) =>
                Object.fromEntries(fields.split(" ").map((field) => [field, record[field]])),
            );
        assert.deepEqual(pick(ours), pick(theirs));
        return pick(ours);
    };
    const tasks = same(
        "tasks",
        "ours.json",
        "theirs.json",
        "taskId runtime sourceId ownerKey requesterSessionKey childSessionKey parentFlowId agentId " +
            "label task status deliveryStatus notifyPolicy createdAt startedAt endedAt " +
            "progressSummary terminalSummary error",
    );
    const runtimes = new Set(tasks.map((task) => task.runtime));
    assert.deepEqual(runtimes, new Set(["cli", "subagent"]));
    const fields = "flowId syncMode ownerKey revision status goal createdAt updatedAt endedAt";
    assert.equal(same("flows", "our-flows.json", "their-flows.json", fields).length, 1);

    const config = read("moved/config.toml");
    for (const line of ['mode = "collect"', "cap = 7", 'slack = "followup"', "subagent = 2"]) {
        assert.ok(config.includes(line), line);
    }
    assert.doesNotMatch(config + read("moved/state/turnlane.sqlite"), /secret-/);
    console.log(`ok: import: ${tasks.length} tasks and their flow read the same in both`);
}

const [command, folder] = process.argv.slice(2);
({ model, port, compare })[command](folder);
