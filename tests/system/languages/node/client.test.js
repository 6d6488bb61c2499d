"use strict";

const assert = require("node:assert/strict");
const { inspect } = require("node:util");
const allot = require("allot");
const { test, eventually } = require("./rig");

const LARGE = { dimensions: { model: "large" } };

test("a commit spends what it names and gives the rest back", async (client, rig) => {
  // The first hold comes from a thread, which waited for the name to be opened, and the second from the loop.
  for (const spent of [0, 25]) {
    const hold = await client.reserve("tokens/acme", 60, { ttl: 5000 });
    assert.deepEqual([hold.state, hold.available, hold.replayed], ["held", 40 - spent, false]);
    assert.deepEqual(hold.limits, [{ limit: 100, remaining: 40 - spent, resetsAt: null }]);
    assert.equal(inspect(hold), `Hold ${hold.id} held`);
    const deadline = hold.expiresAt;
    await hold.extend(60_000);
    assert.ok(hold.expiresAt > deadline + 50_000);
    await assert.rejects(hold.commit(61), allot.ExceedsHold);
    await hold.commit(25);
    await hold.commit(25);
    await assert.rejects(hold.release(), allot.AlreadyCommitted);
    assert.deepEqual([hold.state, hold.available], ["committed", 40 - spent]);
    await rig.assertUsage("tokens", spent + 25, 0);
  }
  await client.sync();
});

test("several names are held all or nothing, and a refusal says where", async (client, rig) => {
  const demands = [
    [client.quota("tokens/acme"), 10],
    ["daily", 3],
  ];
  const hold = await client.reserve(demands);
  const error = await client.reserve(demands).catch((refusal) => refusal);
  assert.ok(error instanceof allot.Exhausted && error instanceof allot.Refused && error instanceof Error);
  assert.match(error.stack, /^Exhausted: exhausted at "daily": 2 available; retry after \d+ ms/);
  assert.deepEqual([error.status, error.quota, error.available], ["exhausted", "daily", 2]);
  assert.deepEqual(
    error.limits.map((limit) => limit.remaining),
    [90, 2],
  );
  assert.equal(error.limits[1].resetsAt, (await client.query("daily")).resetsAt);
  await assert.rejects(hold.commit(4), allot.Invalid);
  await hold.commit(4, 1);
  await rig.assertUsage("tokens", 4, 0);
  await assert.rejects(client.reserve("daily", 6), { name: "NeverFits", retryAfter: null });
  await assert.rejects(client.reserve("nothing", 1), { name: "UnknownQuota", quota: "nothing", limits: [] });
  await assert.rejects(client.query("nothing"), allot.UnknownQuota);
});

test("consume and free change the balance", async (client) => {
  const spent = await client.consume("tokens/acme", 30);
  assert.deepEqual([spent.available, spent.replayed, spent.limits[0].limit], [70, false, 100]);
  assert.equal((await client.free("tokens/acme", 10, { key: "k" })).available, 80);
  assert.equal((await client.free("tokens/acme", 10, { key: "k" })).replayed, true);
  await assert.rejects(client.free("tokens/acme", 21), allot.ExceedsUsage);
  const usage = await client.query("tokens/acme");
  assert.deepEqual([usage.limit, usage.committed, usage.available, usage.stale], [100, 20, 80, false]);
  assert.ok(usage.version > spent.version);
});

test("a key replays, and only the hold that reserved is dropped", async (client, rig) => {
  const key = Uint8Array.of(1, 0, 255);
  const hold = await client.reserve("ample", 7, { key });
  const others = [
    await client.reserve("ample", 7, { key }),
    await client.find(hold.id),
    await client.findByKey("ample", key),
  ];
  for (const other of others) {
    assert.equal(other.id, hold.id);
    await other.drop();
  }
  assert.equal(others[0].replayed, true);
  await rig.assertUsage("ample", 0, 7);
  await assert.rejects(client.reserve("ample", 8, { key }), allot.KeyConflict);
  await assert.rejects(client.findByKey("ample", Uint8Array.of(1, 0, 254)), allot.UnknownReservation);
  await hold[Symbol.asyncDispose]();
  await assert.rejects(client.reserve("ample", 7, { key }), allot.AlreadyReleased);

  const again = await client.reserve("ample", 7, { key, reserveAgain: true });
  const id = again.detach();
  await again.drop();
  await (await client.find(id)).commit(5);
  for (const replayed of [false, true])
    assert.equal((await client.consume("ample", 1, { key: "é" })).replayed, replayed);
  await rig.assertUsage("ample", 6, 0);
});

test("usage is held and committed at its price", async (client, rig) => {
  const hold = await client.reserve(
    [
      ["jobs", 1],
      ["spend/acme", { in: 100, out: 200 }],
    ],
    LARGE,
  );
  await rig.assertUsage("spend/acme", 0, 2_100_000);
  await rig.assertUsage("jobs", 0, 1);
  await hold.commit({ out: 10 }, 1);
  const second = await client.reserve("spend/acme", { out: 5 }, LARGE);
  await second.commit({ in: 3, out: 1 });
  await client.consume("spend/acme", { in: 1 }, LARGE);
  await rig.assertSettled("spend/acme", 114_000);
  await assert.rejects(
    client.consume("spend/acme", { in: 1 }, { dimensions: { model: "x" } }),
    allot.Unpriced,
  );
});

test("a dropped hold spends its progress, and a late commit is charged", async (client, rig) => {
  const hold = await client.reserve("tokens/acme", 60);
  // Calls on one hold keep their order without being awaited.
  await Promise.all([hold.progress(5), hold.progress(12), hold.drop()]);
  await rig.assertSettled("tokens/acme", 12);
  await assert.rejects(hold.commit(20), allot.Expired);

  const late = await client.reserve("lenient", 10, { ttl: 1 });
  await rig.assertSettled("lenient", 0);
  await late.commit(4);
  assert.equal(late.charged, true);
  await rig.assertSettled("lenient", 4);
});

test("users' text stays one part of a name", async () => {
  assert.equal(allot.quotaName("tokens", "a/b*", "", "Müller😀"), "tokens/a%2Fb%2A/%/Müller😀");
  for (const parts of [[], ["a\0b"], ["\ud800"], [undefined], ["x".repeat(256)], Array(9).fill("a")]) {
    assert.throws(() => allot.quotaName(...parts), allot.Invalid);
  }
});

test("malformed arguments are refused and hold nothing", async (client, rig) => {
  const calls = [
    ...[-1, 1.5, NaN, Infinity, "1", 1n, null, undefined, [], {}, { in: -1 }].map((amount) => [
      "ample",
      amount,
    ]),
    ...["", "ample\0x", "x".repeat(256), 7, null, { name: "ample" }].map((quota) => [quota, 1]),
    ...[{ ttl: 0 }, { ttl: Infinity }, { wait: -1 }, { wait: "1" }, LARGE, 5].map((options) => [
      "ample",
      1,
      options,
    ]),
    ...["", 5, "k".repeat(1025), "\ud800"].map((key) => ["ample", 1, { key }]),
    ...[[], ["ample", 1], Array(9).fill(["ample", 1])].map((demands) => [demands]),
    [
      [
        ["spend/a", { in: 1 }],
        ["spend/b", { in: 1 }],
      ],
      LARGE,
    ],
    ["spend/a", { in: 1 }, { dimensions: { model: "large\0x" } }],
  ];
  for (const call of calls) await assert.rejects(client.reserve(...call), allot.Invalid, inspect(call));
  await assert.rejects(client.reserve("ample", 1, { signal: new AbortController() }), allot.Invalid);
  await assert.rejects(client.find("nonsense"), allot.Invalid);
  await assert.rejects(client.reserve("ample", 2 ** 50), allot.NeverFits);
  await rig.assertUsage("ample", 0, 0);
});

test("a handle outlasts its eviction, even within one call", async (client, rig) => {
  const first = client.quota("daily");
  for (let name = 1; name < 2 ** 16; name++) client.quota(`tokens/${name}/none`);
  // The table is full, and the next name would take the place of the first.
  await (
    await client.reserve([
      [first, 1],
      ["ample", 2],
    ])
  ).commit();
  for (let name = 0; name < 2 ** 16; name++) client.quota(`none/${name}`);
  assert.notEqual(client.quota("daily"), first);
  await client.consume(first, 1);
  await (await rig.connect()).consume(first, 1);
  await rig.assertUsage("daily", 3, 0);
  await rig.assertUsage("ample", 2, 0);
});

test("with no daemon a reserve fails, a commit is kept, and the client then carries on", async (client, rig) => {
  await client.consume("ample", 1);
  const holds = [await client.reserve("ample", 10), await client.reserve("ample", 10)];
  await client.sync();
  await rig.kill();
  await holds[0].commit(3);
  await assert.rejects(client.reserve("ample", 1), { name: "Unavailable", reason: "daemon_down" });
  await assert.rejects(rig.connect({ socket: `${rig.folder}/none` }), {
    name: "Unavailable",
    message: /none/,
  });
  await holds[1].commit(4);
  assert.equal((await client.query("ample")).stale, true);
  await rig.start();
  await eventually(() => client.consume("ample", 100).catch(() => false));
  await client.consume("ample", 100);
  await rig.assertSettled("ample", 208);
});

test("a closed client refuses, and its holds stay good", async (client, rig) => {
  const other = await rig.connect({ patience: 30_000 });
  const hold = await other.reserve("jobs", 2);
  const waiting = assert.rejects(other.reserve("jobs", 1, { wait: Infinity }), { message: /closed/ });
  await rig.awaitWaiters("jobs", 1);
  await other.close();
  await waiting;
  await assert.rejects(other.query("jobs"), allot.Unavailable);
  await hold.release();
  await rig.assertUsage("jobs", 0, 0);
});

test("two copies of the package work side by side, as under a test runner", async (client, rig) => {
  for (const file of Object.keys(require.cache)) if (file.endsWith(".js")) delete require.cache[file];
  const other = await require("allot").connect({ socket: rig.socket });
  await Promise.all([client.consume("tokens/a", 1), other.consume("tokens/b", 2)]);
  await other.close();
  await rig.assertUsage("tokens", 3, 0);
});
