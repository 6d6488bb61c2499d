// Posts through the CloudEvents JavaScript SDK, and prints each request's verdicts.
import { CloudEvent, HTTP, Mode, emitterFor, httpTransport } from "cloudevents";

const [url, token] = process.argv.slice(2);
const authorization = `Bearer ${token}`;
const usage = (id, quantity) =>
  new CloudEvent({ id, source: "/sdk", type: "tokens", subject: "acme", time: "2024-09-03T10:00:00Z", data: { quantity } });
const show = (body) => console.log(JSON.parse(body).results.map((result) => result.status).join());

for (const [mode, event] of [
  [Mode.BINARY, usage("a", 1)],
  [Mode.STRUCTURED, usage("b", "2")],
  [Mode.STRUCTURED, usage("a", 1)],
]) {
  const response = await emitterFor(httpTransport(url), { mode })(event, { headers: { authorization } });
  show(response.body);
}

// The SDK has no batch emitter, so a batch is its structured bodies in an array.
const bodies = [usage("a", 1), usage("b", 2), usage("c", 3)].map((event) => HTTP.structured(event).body);
const headers = { authorization, "content-type": "application/cloudevents-batch+json" };
show(await (await fetch(url, { method: "POST", headers, body: `[${bodies}]` })).text());
