// Loaded ahead of a server. It writes the process's id to `started`, so that the check can kill it,
// and keeps the server, which would listen on every address, to loopback.
import { appendFileSync } from "node:fs";
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) {
    this.once("listening", () => appendFileSync("listening", `${this.address().port}\n`));
    return listen.call(this, Number(port), "127.0.0.1", ready);
};
appendFileSync("started", `${process.pid}\n`);
