// GroupMQ behind `POST /SESSION`, which answers once the job's completion is on disk.
// Arguments: the port, and Redis's.
//
// GroupMQ cannot tell another process that a job has ended, so the workers are in this one.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Queue, Worker } from "groupmq";
import { Redis } from "ioredis";
import { answer } from "./agent.mjs";

const [port = 0, redisPort = 0] = process.argv.slice(2).map(Number);
const redis = new Redis(redisPort, "127.0.0.1", { enableAutoPipelining: true });
// A job that is not kept loses its reply, and its id is no longer recognised.
const queue = new Queue({
    redis,
    namespace: "turns",
    keepCompleted: 1e7,
    autoBatch: { size: 100, maxWaitMs: 2 },
});

/** @type {Map<string, import("node:http").ServerResponse>} */
const waiting = new Map();

// A worker reserves one job at a time, so many of them are needed to share a sync.
for (let count = 0; count < 64; count++) {
    const worker = new Worker({
        queue,
        concurrency: 8,
        handler: async (job) => answer(job.groupId, job.data),
    });
    worker.on("completed", (job) => {
        waiting.get(job.id)?.end(JSON.stringify(job.returnvalue));
        waiting.delete(job.id);
    });
    worker.run();
}

createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { id, text } = /** @type {{id: string, text: string}} */ (await json(request));
    waiting.set(id, response);
    await queue.add({ groupId: String(request.url).slice(1), jobId: id, data: text });
}).listen(port, "127.0.0.1");
