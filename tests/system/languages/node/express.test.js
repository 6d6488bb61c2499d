"use strict";

const assert = require("node:assert/strict");
const { once } = require("node:events");
const http = require("node:http");
const net = require("node:net");
const allot = require("allot");
const { limit } = require("allot/express");
const { test, eventually, sleep } = require("./rig");

const byTenant = (req) => ({
  quotas: [
    [allot.quotaName("tokens", req.query.tenant), 40],
    ["jobs", 1],
  ],
});

async function serve(rig, middleware, handler, express = require("express")) {
  const app = express().set("env", "test");
  const server = app.get("/", middleware, handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  rig.cleanups.push(
    () => server.close(),
    () => server.closeAllConnections(),
  );
  const { port } = server.address();
  const send = (query = "tenant=acme") =>
    http.get({ host: "127.0.0.1", port, path: `/?${query}`, agent: false }).on("error", () => {});
  const open = async (query) => (await once(send(query), "response"))[0];
  const get = async (query) => {
    const response = await open(query);
    return {
      status: response.statusCode,
      headers: response.headers,
      body: (await response.toArray()).join(""),
    };
  };
  return { port, send, open, get };
}

const limitHeaders = ({ headers }) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => /ratelimit|retry/.test(name)));

for (const version of ["express", "express4"]) {
  test(`${version}: the hold is settled by how the handler ends`, async (client, rig) => {
    const handlers = {
      whole: [200, 40, (req, res) => res.end()],
      missing: [404, 40, (req, res) => res.sendStatus(404)],
      commit: [200, 7, (req, res) => (res.end(), req.hold.commit(7, 1))],
      release: [200, 0, (req, res) => (req.hold.release(), res.end())],
      progress: [200, 5, (req, res) => (req.hold.progress(5, 1), res.end())],
      falls: [200, 9, (req, res) => (req.hold.progress(9, 1), req.hold.progress(5, 1), res.end())],
      throws: [500, 0, () => assert.fail()],
      partial: [502, 9, (req, res) => (req.hold.progress(9, 1), res.sendStatus(502))],
      exceeds: [500, 40, (req) => (req.hold.commit(41, 1), assert.fail())],
      malformed: [200, 40, (req, res) => (req.hold.progress(1, 1), req.hold.commit(NaN, 1), res.end())],
    };
    const errors = [];
    const middleware = limit(client, byTenant, { onError: (error) => errors.push(error.status) });
    const handler = (req, res) => void handlers[req.query.tenant][2](req, res);
    const { get } = await serve(rig, middleware, handler, require(version));
    for (const [tenant, [status, spent]] of Object.entries(handlers)) {
      assert.equal((await get(`tenant=${tenant}`)).status, status, tenant);
      await rig.assertSettled(`tokens/${tenant}`, spent);
    }
    assert.deepEqual(errors, ["exceeds_hold", "invalid"]);
    await rig.assertUsage("jobs", 0, 0);
  });
}

test("grants and refusals have the headers of the quota with the least left", async (client, rig) => {
  const middleware = limit(client, (req) => ({
    quotas: [
      ["ample", 1],
      [req.query.quota, Number(req.query.n)],
    ],
  }));
  const { get } = await serve(rig, middleware, (req, res) => res.end("done"));
  const expected = {
    "x-ratelimit-limit": "100",
    "x-ratelimit-remaining": "40",
    "x-ratelimit-reset": "0",
    ratelimit: '"default";r=40',
    "ratelimit-policy": '"default";q=100',
  };
  assert.deepEqual(limitHeaders(await get("quota=tokens/a&n=60")), expected);
  const tooLarge = await get("quota=tokens/a&n=101");
  assert.deepEqual([tooLarge.status, limitHeaders(tooLarge)], [429, expected]);

  assert.equal((await get("quota=slow&n=1")).body, "done");
  const { status, headers, body } = await get("quota=slow&n=1");
  assert.deepEqual([status, body], [429, '{"status":"exhausted"}']);
  for (const name of ["retry-after", "x-ratelimit-reset"])
    assert.ok(headers[name] > 3400 && headers[name] <= 3601);
  assert.equal(headers.ratelimit, `"default";r=0;t=${headers["x-ratelimit-reset"]}`);
});

test("a refusal describes the name that refused, though another has less left", async (client, rig) => {
  const tokens = [client.quota("tokens/a"), 101];
  const calls = {
    plain: { quotas: [["jobs", 1], tokens] },
    priced: { quotas: [["jobs", 1], tokens, ["spend/a", { out: 2 }]], dimensions: { model: "large" } },
  };
  const middleware = limit(client, (req) => calls[req.query.call]);
  const { get } = await serve(rig, middleware, (req, res) => res.end());
  for (const call of Object.keys(calls)) {
    const { status, headers } = await get(`call=${call}`);
    assert.deepEqual([status, headers.ratelimit], [429, '"default";r=100'], call);
  }
});

test("the handler runs only on a grant, and never without a daemon", async (client, rig) => {
  const calls = {
    free: [200, () => null],
    priced: [200, async () => ({ quotas: [["spend/a", { out: 2 }]], dimensions: { model: "large" } })],
    unpriced: [400, () => ({ quotas: [["spend/a", { out: 2 }]] })],
    unknown: [403, () => ({ quotas: [["nothing", 1]] })],
    nameless: [400, byTenant],
    forgetful: [500, () => undefined],
    rejects: [500, () => Promise.reject()],
  };
  const served = [];
  const onRefusal = (error, req, res) => res.send(error.name);
  const middleware = limit(client, (req) => calls[req.query.call][1](req), { onRefusal });
  const { get } = await serve(rig, middleware, (req, res) => (served.push(req.query.call), res.end()));
  for (const [call, [status]] of Object.entries(calls))
    assert.equal((await get(`call=${call}`)).status, status, call);
  await rig.assertSettled("spend/a", 20_000);
  await rig.kill();
  const answer = await get("call=priced");
  assert.deepEqual([answer.status, answer.body, limitHeaders(answer)], [503, "Unavailable", {}]);
  assert.deepEqual(served, ["free", "priced"]);
});

test("a bad request is not billed, but counts against the other quotas", async (client, rig) => {
  const quotas = [
    ["tokens/a", 7],
    ["spend/a", { out: 2 }],
  ];
  const middleware = limit(client, () => ({ quotas, dimensions: { model: "large" } }));
  const { get } = await serve(rig, middleware, (req, res) => res.sendStatus(422));
  assert.equal((await get()).status, 422);
  await rig.assertSettled("tokens/a", 7);
  await rig.assertSettled("spend/a", 0);
});

test("a stream outlives its TTL", async (client, rig) => {
  let stream;
  const { open } = await serve(rig, limit(client, byTenant, { ttl: 1500 }), (req, res) => {
    stream = { hold: req.hold, res };
    res.write("a");
  });
  await open();
  await sleep(1800);
  await rig.assertUsage("tokens/acme", 0, 40);
  assert.equal(await stream.hold.commit(3, 1), true);
  stream.res.end();
  assert.equal(await stream.hold.progress(4, 1), false);
  await rig.assertSettled("tokens/acme", 3);
});

test("meters that are reported one at a time are all billed", async (client, rig) => {
  const middleware = limit(client, (req) => ({
    quotas: [
      [`spend/${req.query.tenant}`, { in: 100, out: 50 }],
      [`tokens/${req.query.tenant}`, 40],
    ],
    dimensions: { model: "large" },
  }));
  const { get } = await serve(rig, middleware, async (req, res) => {
    await req.hold.progress({ in: 100 }, 7);
    await req.hold.progress({ out: 3 }, ...(req.query.tenant === "told" ? [4] : []));
    res.end();
  });
  for (const [tenant, tokens] of Object.entries({ told: 7, untold: 40 })) {
    await get(`tenant=${tenant}`);
    await rig.assertSettled(`spend/${tenant}`, 130_000);
    await rig.assertSettled(`tokens/${tenant}`, tokens);
  }
});

test("a disconnect spends the progress, the handler's commit, or else the whole hold", async (client, rig) => {
  const handler = async (req, res) => {
    if (req.query.tenant !== "silent") await req.hold.progress(6, 1);
    res.write("a");
    await once(req.hold.signal, "abort");
    if (req.query.tenant === "commits") await sleep(10).then(() => req.hold.commit(8, 1));
    res.statusCode = 500;
  };
  for (const [tenant, grace, spent] of [
    ["progress", 1, 6],
    ["commits", 600_000, 8],
    ["silent", 20, 40],
  ]) {
    const { open } = await serve(rig, limit(client, byTenant, { grace }), handler);
    (await open(`tenant=${tenant}`)).destroy();
    await rig.assertSettled(`tokens/${tenant}`, spent);
  }
});

test("a request that waits is served in its turn, or leaves with its user", async (client, rig) => {
  const blocker = await client.reserve("jobs", 2);
  const { send, get } = await serve(rig, limit(client, byTenant, { wait: Infinity }), (req, res) =>
    res.end(),
  );
  const leaving = send();
  const staying = get();
  await rig.awaitWaiters("jobs", 2);
  leaving.destroy();
  await rig.awaitWaiters("jobs", 1);
  await blocker.release();
  assert.equal((await staying).status, 200);
  await rig.assertSettled("tokens/acme", 40);
});

test("a pipelined request whose connection closes is not kept alive for ever", async (client, rig) => {
  let served = 0;
  const middleware = limit(client, byTenant, { ttl: 1500, grace: 1 });
  const { port } = await serve(rig, middleware, () => served++);
  const socket = net.connect(port, "127.0.0.1");
  socket.write("GET /?tenant=acme HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(2));
  await eventually(() => served === 2);
  socket.destroy();
  await rig.assertSettled("tokens/acme", 80);
});

test("the handler hears that its hold is lost", async (client, rig) => {
  const middleware = limit(client, byTenant, { ttl: 1500, onError: () => {} });
  const { get } = await serve(rig, middleware, async (req, res) => {
    const lost = once(req.hold.signal, "abort");
    await (await client.find(req.hold.id)).release();
    await lost;
    res.send(req.hold.signal.reason.status);
  });
  assert.equal((await get()).body, "already_released");
});

test("a response whose headers have gone is served on a grant, and cut off on a refusal", async (client, rig) => {
  const flush = (req, res, next) => (res.flushHeaders(), next());
  const middleware = limit(client, () => ({ quotas: [["slow", 1]] }));
  const { get } = await serve(rig, [flush, middleware], (req, res) => res.end("done"));
  assert.equal((await get()).body, "done");
  await assert.rejects(get(), { code: "ECONNRESET" });
});
