"use strict";

const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const { getEventListeners, once } = require("node:events");
const fs = require("node:fs/promises");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const allot = require("allot");
const { test, eventually, sleep } = require("./rig");

const script = (rig, body) => `
  require(${JSON.stringify(require.resolve("allot"))})
    .connect({ socket: ${JSON.stringify(rig.socket)}, patience: 60000 })
    .then(async (client) => { ${body} });`;

test("waiters are served in order, and a wait can run out", async (client, rig) => {
  const blocker = await client.reserve("jobs", 2);
  await assert.rejects(client.reserve("jobs", 1, { wait: 20 }), allot.Exhausted);
  await rig.awaitWaiters("jobs", 0);
  const order = [];
  const waits = [];
  for (const place of [1, 2, 3]) {
    waits.push(
      client.reserve("jobs", 2, { wait: Infinity }).then((hold) => (order.push(place), hold.release())),
    );
    await rig.awaitWaiters("jobs", place);
  }
  await blocker.release();
  await Promise.all(waits);
  assert.deepEqual(order, [1, 2, 3]);
});

test("hundreds of waiters starve nothing, and one signal ends them all", async (client, rig) => {
  const blocker = await client.reserve("jobs", 2, { ttl: 600_000 });
  const controller = new AbortController();
  const options = { wait: Infinity, signal: controller.signal };
  const waits = Array.from({ length: 300 }, (_, n) =>
    client[n % 2 ? "reserve" : "consume"]("jobs", 1, options),
  );
  await rig.awaitWaiters("jobs", 300);
  assert.ok((await fs.stat(__filename)).isFile());
  await (await client.reserve("tokens/new", 1)).commit();
  await client.sync();

  const reason = new Error("enough");
  controller.abort(reason);
  for (const outcome of await Promise.allSettled(waits)) assert.equal(outcome.reason, reason);
  await rig.awaitWaiters("jobs", 0);
  await blocker.release();
  await rig.assertSettled("jobs", 0);
  await assert.rejects(client.reserve("jobs", 1, options), reason);
  await eventually(() => getEventListeners(controller.signal, "abort").length === 0);
  await eventually(async () => (await fs.readdir("/proc/self/task")).length < 50);
});

// The event loop does not run, so the answer of a thread cannot be delivered.
async function spinUntil(client, quota, field, value) {
  while ((await client.query(quota))[field] !== value);
}

test("a grant that comes with the abort is released, and a consume resolves", async (client, rig) => {
  for (const [method, field] of [
    ["reserve", "reserved"],
    ["consume", "committed"],
  ]) {
    const blocker = await client.reserve("daily", 5);
    const controller = new AbortController();
    const waiting = client[method]("daily", 3, { wait: Infinity, signal: controller.signal });
    await rig.awaitWaiters("daily", 1);
    await blocker.release();
    await spinUntil(client, "daily", field, 3);
    controller.abort();
    if (method === "reserve") await assert.rejects(waiting, { name: "AbortError" });
    else assert.equal((await waiting).available, 2);
    await rig.assertSettled("daily", method === "reserve" ? 0 : 3);
  }
});

test("the event loop runs while calls wait for a paused daemon", async (client, rig) => {
  const large = { dimensions: { model: "large" } };
  await client.consume("spend/acme", { out: 1 }, large);
  const priced = await client.reserve("spend/acme", { out: 1 }, large);
  const expired = await client.reserve("lenient", 10, { ttl: 1 });
  await rig.assertSettled("lenient", 0);

  await rig.pause();
  const calls = [
    priced.commit({ in: 1 }),
    expired.commit(4),
    client.free("spend/acme", 0),
    client.find(expired.id),
  ];
  // The daemon may seem dead to these, if this process is slow to resume it.
  const others = Promise.allSettled([client.query("tokens/a"), client.consume("tokens/b", 1), client.sync()]);
  const controller = new AbortController();
  const aborted = client.reserve("tokens/c", 50, { signal: controller.signal });
  await sleep(20);
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  assert.deepEqual([priced.state, expired.charged], ["held", false]);
  rig.resume();

  await Promise.all([...calls, others]);
  await eventually(() => client.consume("ample", 1).catch(() => false));
  await rig.assertSettled("tokens/c", 0);
  await rig.assertSettled("spend/acme", 11_000);
  await rig.assertSettled("lenient", 4);
});

test("a call that outruns the daemon is answered, and is counted once", async (client, rig) => {
  const hasty = await rig.connect({ patience: 20 });
  await hasty.consume("ample", 0);
  await rig.pause();
  let spent = 0;
  const spendAll = async () => {
    for (; ; spent++) await hasty.consume("ample", 1);
  };
  for (const { reason } of await Promise.allSettled(Array.from({ length: 100 }, spendAll))) {
    assert.ok(reason instanceof allot.Unavailable, reason);
  }
  rig.resume();
  await eventually(() => client.consume("ample", 0).catch(() => false));
  await rig.assertSettled("ample", spent);
});

test("workers share a quota exactly", async (client, rig) => {
  const body = `
    let granted = 0;
    for (let call = 0; call < 400; call++) {
      const hold = await client.reserve("tokens/t" + (call % 20), 1).catch(() => null);
      if (hold) await hold.commit(), granted++;
    }
    require("node:worker_threads").parentPort.postMessage(granted);`;
  const counts = await Promise.all(
    [1, 2, 3, 4].map(() => once(new Worker(script(rig, body), { eval: true }), "message")),
  );
  assert.equal(
    counts.flat().reduce((a, b) => a + b),
    1000,
  );
  await rig.assertUsage("tokens", 1000, 0);
});

test("a terminated worker leaves the queue, and releases a grant that it never took", async (client, rig) => {
  const blockers = [await client.reserve("jobs", 2), await client.reserve("daily", 5)];
  const body = `
    client.reserve("jobs", 1, { wait: Infinity });
    client.reserve("daily", 3, { wait: Infinity, ttl: 600000 });
    for (;;);`;
  const worker = new Worker(script(rig, body), { eval: true });
  rig.cleanups.push(() => worker.terminate());
  await rig.awaitWaiters("jobs", 1);
  await rig.awaitWaiters("daily", 1);
  await blockers[1].release();
  await spinUntil(client, "daily", "reserved", 3);
  await worker.terminate();
  await rig.awaitWaiters("jobs", 0);
  await rig.assertSettled("daily", 0);
});

test("a process lives while it waits, exits by itself, and takes its bound holds along", async (client, rig) => {
  const blocker = await client.reserve("jobs", 2);
  const body = `console.log((await client.reserve("jobs", 1, { wait: Infinity, ttl: 600000, bindToProcess: true })).state)`;
  const child = promisify(execFile)(process.execPath, ["-e", script(rig, body)]);
  rig.cleanups.push(() => child.child.kill());
  await rig.awaitWaiters("jobs", 1);
  await blocker.release();
  assert.deepEqual({ ...(await child) }, { stdout: "held\n", stderr: "" });
  await rig.assertSettled("jobs", 0);
});
