// A stand-in homeserver, for a fault that one Synapse does not have: a hole in a room's history.

import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Relay } from "./relay.js";

const DOMAIN = "example.org";

const event = (room, depth, members) => ({
  event_id: `$${depth}-${room.slice(1, 9)}`,
  prev_events: depth ? [`$${depth - 1}-${room.slice(1, 9)}`] : [],
  depth,
  sender: `@other:${DOMAIN}`,
  type: "m.room.message",
  content: {},
  ...members,
});

/** A relay that follows `topics`. Every room lacks an event if `withGaps`. */
export async function startMatrixRelay(t, topics, { withGaps = false } = {}) {
  const joined = new Set();
  const creation = { type: "m.room.create", state_key: "", content: { room_version: "10" } };
  const history = (room) => [event(room, 0, creation), event(room, withGaps ? 2 : 1)];

  async function answer([call, room, verb, type], query) {
    switch (call === "rooms" ? verb : call) {
      case "account":
        return [200, { user_id: `@relay:${DOMAIN}` }];
      case "joined_rooms":
        return [200, { joined_rooms: [...joined] }];
      case "directory":
        return [200, { room_id: verb.replace("#agora.", "!"), servers: [DOMAIN] }];
      case "join":
        joined.add(room);
        return [200, { room_id: room }];
      case "state":
        return type === creation.type ? [200, creation.content] : [404, { errcode: "M_NOT_FOUND" }];
      case "send":
        return [200, { event_id: "$sent" }];
      case "messages":
        return [200, { start: "0", chunk: history(room).reverse() }];
      case "sync": {
        await sleep(200);
        const fresh = [...joined].slice(Number(query.get("since")));
        const join = fresh.map((id) => [id, { timeline: { events: history(id) } }]);
        return [200, { next_batch: `${joined.size}`, rooms: { join: Object.fromEntries(join) } }];
      }
      default:
        return [404, { errcode: "M_UNRECOGNIZED" }];
    }
  }

  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://localhost");
    const path = pathname.split("/").slice(4).map(decodeURIComponent);
    const [status, body] = await answer(path, searchParams);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const config = `
    relay_id = "relay.${DOMAIN}"
    relay_domain = "${DOMAIN}"
    canonical_topics = ${JSON.stringify(topics)}
    matrix_homeserver_url = "http://127.0.0.1:${server.address().port}"
    matrix_access_token_file = "matrix.token"`;
  const files = { "matrix.token": "stand-in" };
  return Relay.start(t, config, { backend: "matrix", files });
}
