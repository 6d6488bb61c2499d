// A real daemon for each test. allotd comes from the PATH.
"use strict";

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const nodeTest = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const allot = require("allot");

const PATIENCE = 60_000;
const CONFIG = `
quota = [{name = "tokens", limit = 1000}, {name = "tokens/*", limit = 100}, {name = "ample", limit = "1T"},
         {name = "jobs", limit = 2, kind = "concurrency"}, {name = "slow", rate = "1/h"},
         {name = "daily", limit = 5, window = "day"}, {name = "lenient", limit = 100, overrun = "charge"},
         {name = "spend/*", kind = "budget", limit = "50.00"}]
meter = [{name = "in", dimensions = ["model"]}, {name = "out", dimensions = ["model"]}]
price = [{meter = "in", version = "a", where = {model = "large"}, unit_price = "0.001"},
         {meter = "out", version = "a", where = {model = "large"}, unit_price = "0.01"}]
billing = {budget = "spend/{tenant}"}
`;

async function eventually(condition) {
  const deadline = performance.now() + PATIENCE;
  while (!(await condition())) {
    assert.ok(performance.now() < deadline, `this never came true: ${condition}`);
    await sleep(5);
  }
}

class Rig {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), "allot-"));
  segments = fs.mkdtempSync("/dev/shm/allot-");
  socket = path.join(this.folder, "allot.sock");
  cleanups = [];

  async start() {
    const segment = `[segment]\ndirectory = "${this.segments}"\njournal_size = "1MiB"\n`;
    fs.writeFileSync(path.join(this.folder, "allot.toml"), CONFIG + segment);
    const options = ["--config", "allot.toml", "--data-dir", "data", "--socket", this.socket];
    this.daemon = spawn("allotd", options, { cwd: this.folder, stdio: "ignore" });
    this.ended = once(this.daemon, "exit");
    await eventually(() => this.connect().catch(() => assert.equal(this.daemon.exitCode, null)));
  }

  async connect(options) {
    const client = await allot.connect({ socket: this.socket, patience: PATIENCE, ...options });
    this.cleanups.push(() => client.close());
    return client;
  }

  async kill() {
    this.daemon.kill("SIGKILL");
    await this.ended;
  }

  async pause() {
    this.daemon.kill("SIGSTOP");
    const tasks = `/proc/${this.daemon.pid}/task`;
    const isStopped = (task) => fs.readFileSync(`${tasks}/${task}/stat`, "utf8").includes(") T ");
    await eventually(() => isStopped(this.daemon.pid));
  }

  resume() {
    this.daemon.kill("SIGCONT");
  }

  async usage(quota) {
    const { committed, reserved } = await this.client.query(quota);
    return [committed, reserved];
  }

  async assertUsage(quota, committed, reserved) {
    assert.deepEqual(await this.usage(quota), [committed, reserved]);
  }

  // Waits until nothing is held. An expiry gives the hold back before it commits the progress.
  async assertSettled(quota, committed) {
    await eventually(async () => (await this.usage(quota))[1] === 0);
    await this.client.sync();
    await this.assertUsage(quota, committed, 0);
  }

  awaitWaiters(quota, count) {
    return eventually(async () => (await this.client.query(quota)).queueLength === count);
  }

  async end() {
    await this.kill();
    for (const cleanup of this.cleanups.reverse()) await cleanup();
    for (const folder of [this.folder, this.segments]) fs.rmSync(folder, { recursive: true, force: true });
  }
}

function test(name, body) {
  nodeTest(name, { timeout: 2 * PATIENCE }, async (context) => {
    const rig = new Rig();
    context.after(() => rig.end());
    await rig.start();
    rig.client = await rig.connect();
    await body(rig.client, rig);
  });
}

module.exports = { test, eventually, sleep };
