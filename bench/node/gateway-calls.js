// Gateway calls a second, from Node: Allot beside ioredis with Lua scripts.
//
//     node client/node/build.js && npm install --prefix bench/node --no-package-lock
//     node bench/node/gateway-calls.js [--size FACTOR]
//
// It needs allotd and redis-server on the PATH. The workload is that of bench/speed: each call commits the oldest
// of 1,000 holds, and reserves tokens, a rate and a concurrency for one of 10,000 tenants. Both sides keep a log
// on disk, and sync it at the end. Each is measured with one caller, and with 64 at once, whose commands ioredis
// sends in batches. Exits with 1 if Allot is not 30 times as fast with one caller.
"use strict";

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { parseArgs } = require("node:util");
const Redis = require("ioredis");
const allot = require("../../client/node/lib");

const TARGET = 30;
const ROUNDS = 5;
const CALLERS = 64;
const ESTIMATE = 4096;
const TENANTS = 10_000;
const IN_FLIGHT = 1000;
const LIMIT = 10 ** 14;
const RATE = 10 ** 8;
const CONFIG = `quota = [
  {name = "tokens", limit = ${LIMIT}, window = "day"},
  {name = "tokens/*", limit = ${LIMIT}, window = "day"},
  {name = "requests/*", rate = "${RATE}/s"},
  {name = "calls/*", limit = ${LIMIT}, kind = "concurrency"},
]`;

const range = (length, each) => Array.from({ length }, (_, index) => each(index));

// Each call's tenant, and the tokens that it commits. The k-th most popular gets 1/k of the first one's calls.
function drawCalls(count) {
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const order = range(TENANTS, random);
  const byRank = range(TENANTS, (tenant) => tenant).sort((a, b) => order[a] - order[b]);
  let total = 0;
  const bounds = range(TENANTS, (rank) => (total += 1 / (rank + 1)));
  const drawTenant = () => {
    const point = random() * total;
    let [low, high] = [0, TENANTS - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (bounds[middle] < point) low = middle + 1;
      else high = middle;
    }
    return byRank[low];
  };
  return { tenants: range(count, drawTenant), used: range(count, () => Math.floor(random() * ESTIMATE)) };
}

async function withServer([program, ...options], connect, use) {
  const server = spawn(program, options, { stdio: "ignore" });
  const ended = once(server, "exit");
  try {
    while (server.exitCode === null) {
      const connection = await connect().catch(() => sleep(20));
      if (connection) return await use(connection);
    }
    throw new Error(`${program} did not start`);
  } finally {
    server.kill();
    await ended;
  }
}

// `side` has reserve(tenant), commit(hold, used), sync() and total().
async function measure(name, calls, callers, side) {
  const { tenants, used } = drawCalls(Math.max(Math.floor(calls), 1));
  const first = drawCalls(IN_FLIGHT).tenants;
  const rings = range(callers, () => []);
  for (const [index, tenant] of first.entries()) rings[index % callers].push(await side.reserve(tenant));

  async function work(holds, caller) {
    for (let call = caller, oldest = 0; call < tenants.length; call += callers) {
      await side.commit(holds[oldest], used[call]);
      holds[oldest] = await side.reserve(tenants[call]);
      oldest = (oldest + 1) % holds.length;
    }
  }

  const rates = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = await side.total();
    const start = performance.now();
    await Promise.all(rings.map(work));
    await side.sync();
    rates.push((1000 * tenants.length) / (performance.now() - start));
    if ((await side.total()) - before !== used.reduce((a, b) => a + b))
      throw new Error(`${name}: wrong total`);
  }
  for (const hold of rings.flat()) await side.commit(hold, 0);

  rates.sort((a, b) => a - b);
  const median = rates[ROUNDS >> 1];
  const [low, middle, high] = [rates[0], median, rates.at(-1)].map((rate) =>
    Math.round(rate).toLocaleString("en"),
  );
  console.log(`${name.padEnd(34)} ${middle.padStart(12)} calls/s  (${low} to ${high})`);
  return median;
}

async function measureAllot(client, size) {
  const names = range(TENANTS, (n) => [`tokens/tenant-${n}`, `requests/tenant-${n}`, `calls/tenant-${n}`]);
  const handles = names.map((tenant) => tenant.map((name) => client.quota(name)));
  for (const tenant of handles) await (await client.reserve(tenant.map((quota) => [quota, 0]))).release();

  const side = (tenants) => ({
    reserve(tenant) {
      const quotas = tenants[tenant];
      return client.reserve([
        [quotas[0], ESTIMATE],
        [quotas[1], 1],
        [quotas[2], 1],
      ]);
    },
    commit: (hold, used) => hold.commit(used, 1, 1),
    sync: () => client.sync(),
    total: async () => (await client.query("tokens")).committed,
  });
  const calls = 500_000 * size;
  const alone = await measure("allot", calls, 1, side(handles));
  const together = await measure(`allot, ${CALLERS} callers`, calls, CALLERS, side(handles));
  await measure("allot, by name", calls, 1, side(names));
  await client.close();
  return { alone, together };
}

async function measureRedis(redis, size) {
  const load = (name) => redis.script("LOAD", fs.readFileSync(path.join(__dirname, "..", name), "utf8"));
  const [reserve, commit] = [await load("redis_reserve.lua"), await load("redis_commit.lua")];
  const names = range(TENANTS, (n) => ["tokens:day-1", `tokens:${n}:day-1`, `requests:${n}`, `calls:${n}`]);
  let holds = 0;

  const side = (connection) => ({
    async reserve(tenant) {
      const keys = [...names[tenant], `hold:${holds++}`];
      const isGranted = await connection.evalsha(reserve, 5, ...keys, ESTIMATE, LIMIT, RATE, LIMIT);
      if (!isGranted) throw new Error("Redis refused a reserve");
      return keys;
    },
    async commit(keys, used) {
      if (!(await connection.evalsha(commit, 5, ...keys, used))) throw new Error("Redis refused a commit");
    },
    async sync() {
      await redis.config("SET", "appendfsync", "always");
      await redis.incr("syncs");
      await redis.config("SET", "appendfsync", "everysec");
    },
    total: async () => Number(await redis.get("tokens:day-1")),
  });
  const batching = redis.duplicate({ enableAutoPipelining: true });
  try {
    return {
      alone: await measure("ioredis with Lua", 10_000 * size, 1, side(redis)),
      together: await measure(`ioredis with Lua, ${CALLERS} callers`, 30_000 * size, CALLERS, side(batching)),
    };
  } finally {
    batching.disconnect();
    redis.disconnect();
  }
}

async function connectToRedis(socket) {
  const redis = new Redis({ path: socket, lazyConnect: true, retryStrategy: null });
  redis.on("error", () => {}); // the call that failed reports it too
  await redis.connect();
  return redis;
}

async function main(folder) {
  const size = Number(parseArgs({ options: { size: { type: "string", default: "1" } } }).values.size);
  const [config, socket, redisSocket] = ["allot.toml", "allot.sock", "redis.sock"].map(
    (name) => `${folder}/${name}`,
  );
  fs.writeFileSync(config, CONFIG);
  const ours = await withServer(
    ["allotd", "--config", config, "--data-dir", `${folder}/data`, "--socket", socket],
    () => allot.connect({ socket }),
    (client) => measureAllot(client, size),
  );
  const durability = ["--appendonly", "yes", "--appendfsync", "everysec", "--save", ""];
  const theirs = await withServer(
    ["redis-server", "--port", "0", "--unixsocket", redisSocket, "--dir", folder, ...durability],
    () => connectToRedis(redisSocket),
    (redis) => measureRedis(redis, size),
  );
  const times = (how) => Math.floor(ours[how] / theirs[how]);
  console.log(`Allot is ${times("alone")} times as fast; the target is ${TARGET}.`);
  console.log(`With ${CALLERS} callers it is ${times("together")} times as fast.`);
  process.exitCode = times("alone") >= TARGET ? 0 : 1;
}

const scratch = fs.mkdtempSync(path.join(process.env.TMPDIR ?? "/var/tmp", "allot-bench-"));
main(scratch).finally(() => fs.rmSync(scratch, { recursive: true }));
