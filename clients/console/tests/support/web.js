// Web servers around a relay: somebody's site, and a proxy that can misbehave.

import { once } from "node:events";
import { createServer, request as send } from "node:http";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";

async function serve(t, answer) {
  const server = createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

/** A site whose every page has a comment section, under a strict policy. Gives its URL. */
export function startSite(t, relayUrl, attributes) {
  const policy = `default-src 'none'; img-src 'self'; script-src ${relayUrl}; connect-src ${relayUrl}; require-trusted-types-for 'script'`;
  return serve(t, (_, response) => {
    response.writeHead(200, { "content-type": "text/html", "content-security-policy": policy });
    response.end(`<!doctype html><html lang="en"><meta charset="utf-8"><title>An article</title>
      <meta name="viewport" content="width=device-width">
      <main><h1>An article</h1>
      <script src="${relayUrl}comments.js" defer></script>
      <agora-comments ${attributes}></agora-comments></main>`);
  });
}

/**
 * `asked` gathers every request. `rewrite(path, text)`, if set, makes each answer but a stream.
 * `losesAnswers` drops those to submissions, after the relay has given them.
 */
export async function startProxy(t, relay) {
  const streams = new Set();
  let carriesStreams = true;
  const proxy = {
    asked: [],
    losesAnswers: false,
    setStreams(areCarried) {
      carriesStreams = areCarried;
      if (!areCarried) streams.forEach((stream) => stream.destroy());
    },
  };
  proxy.url = await serve(t, async (request, response) => {
    const { method, url, headers } = request;
    const body = await text(request);
    proxy.asked.push(JSON.stringify({ url, headers, body }));
    const isStream = url.includes("/subscribe");
    if (isStream && !carriesStreams) return response.destroy();
    if (isStream) streams.add(response);
    const onward = send(
      new URL(url, relay.url),
      { method, headers, agent: false },
      async (answer) => {
        if (proxy.losesAnswers && method === "POST" && url.endsWith("/records")) {
          return response.destroy();
        }
        delete answer.headers["content-length"];
        response.writeHead(answer.statusCode, answer.headers);
        if (isStream || !proxy.rewrite) return pipeline(answer, response, () => {});
        response.end(proxy.rewrite(url, await text(answer).catch(() => "")));
      },
    );
    onward.on("error", () => response.destroy()).end(body);
  });
  return proxy;
}
