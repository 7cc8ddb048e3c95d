// validate.mjs FILE: checks the frames that the tap recorded against OpenClaw's own schemas.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Value } from "typebox/value";

const protocol = await import("./node_modules/openclaw/dist/gateway/protocol/index.js");

// For an event or a method: the schema's name and, if that is not the payload's, where it applies.
const SCHEMAS = {
    "event chat": ["ChatEvent"],
    // OpenClaw sends these two as well, and its terminal needs them, but its schema has neither.
    "event agent": ["AgentEvent", ({ sessionKey: _key, agentId: _agent, ...rest }) => [rest]],
    "event shutdown": ["ShutdownEvent"],
    "event task": ["TaskSummary", ({ task }) => [task]],
    connect: ["HelloOk"],
    "agents.list": ["AgentsListResult"],
    "chat.history": ["SessionRow", ({ sessionInfo }) => [sessionInfo]],
    "commands.list": ["CommandsListResult"],
    "question.list": ["QuestionListResult"],
    "sessions.describe": ["SessionRow", ({ session }) => (session ? [session] : [])],
    "sessions.list": ["SessionRow", ({ sessions }) => sessions],
    "taskSuggestions.list": ["TaskSuggestionsListResult"],
    "tasks.cancel": ["TasksCancelResult"],
    "tasks.dismiss": ["TasksRecoveryResult"],
    "tasks.get": ["TasksGetResult"],
    "tasks.list": ["TasksListResult"],
    "tasks.retry": ["TasksRecoveryResult"],
};

function check(name, value) {
    const schema = protocol[`${name}Schema`];
    if (!Value.Check(schema, value)) {
        assert.fail(JSON.stringify({ name, value, errors: Value.Errors(schema, value) }, null, 2));
    }
}

assert.throws(() => check("ChatEvent", { runId: "r", sessionKey: "s", seq: 1, state: "queued" }));
const lines = readFileSync(process.argv[2], "utf8").trimEnd().split("\n");
const unseen = new Set(Object.keys(SCHEMAS));
const unseenStates = new Set(["delta", "final", "aborted", "error"]);
for (const { method, frame } of lines.map((line) => JSON.parse(line))) {
    check("GatewayFrame", frame);
    assert.doesNotMatch(frame.error?.message ?? "", /unknown method/);
    const kind = method ?? `event ${frame.event}`;
    if (kind === "event tick") {
        check("TickEvent", frame.payload);
    } else if (frame.error?.details?.code === "MISSING_SCOPE") {
        check("GatewayErrorDetails", frame.error.details);
    } else if (kind in SCHEMAS && frame.ok !== false) {
        const [name, parts = (payload) => [payload]] = SCHEMAS[kind];
        for (const part of parts(frame.payload)) {
            check(name, part);
            unseen.delete(kind);
            unseenStates.delete(part.state);
        }
    }
}
assert.deepEqual([...unseen, ...unseenStates], [], "no frame of these kinds was recorded");
console.log(`ok: ${lines.length} frames fit OpenClaw's schemas`);
