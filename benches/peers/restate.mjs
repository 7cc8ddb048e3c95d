// A virtual object for each session. It keeps no state in Restate, which would cost it more.
// Argument: the port.

import { createServer } from "node:http2";
import * as restate from "@restatedev/restate-sdk";
import { answer } from "./agent.mjs";

const session = restate.object({
    name: "Session",
    handlers: {
        /**
         * @param {restate.ObjectContext} context
         * @param {{text: string}} message
         */
        turn: async (context, message) => answer(context.key, message.text),
    },
});

const handler = restate.createEndpointHandler({ services: [session] });
createServer(handler).listen(Number(process.argv[2]), "127.0.0.1");
