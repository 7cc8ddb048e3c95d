// tap.mjs URL FILE: passes WebSockets on to URL unchanged, and appends what URL sends to FILE.
import { appendFileSync } from "node:fs";
import { WebSocket, WebSocketServer } from "ws";

const [url, file] = process.argv.slice(2);
const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
server.on("listening", () => console.log(`ws://127.0.0.1:${server.address().port}`));
server.on("connection", (client, { headers }) => {
    const service = new WebSocket(url, { origin: headers.origin });
    const methods = new Map();
    client.on("message", (data) => {
        const { id, method } = JSON.parse(data);
        methods.set(id, method);
        service.send(String(data));
    });
    service.on("message", (data) => {
        const frame = JSON.parse(data);
        appendFileSync(file, `${JSON.stringify({ method: methods.get(frame.id), frame })}\n`);
        client.send(String(data));
    });
    for (const [from, to] of [
        [client, service],
        [service, client],
    ]) {
        // These two codes stand for the lack of one, and cannot be sent.
        from.on("close", (code, why) => to.close([1005, 1006].includes(code) ? 1000 : code, why));
        from.on("error", () => to.terminate());
    }
});
