// The addon, and the frame through which numbers reach it and come back. native/call.hpp has the same layout.
// Each call overwrites the frame, so its reply is read before anything else can run.
"use strict";

const path = require("node:path");

/**
 * @typedef {string | Uint8Array} Key
 * @typedef {object} Addon
 * @property {ArrayBuffer} frame
 * @property {(listener: (job: number, status: number) => void) => void} listen Names who hears of a job's end.
 * @property {(key?: Key, words?: string) => number | undefined} run Tries the request without sleeping.
 * @property {(key: Key, words: string) => number} start Gives the request to a thread, and returns the job.
 * @property {(job: number) => void} stop
 * @property {(client: number, slot: number, name: string) => void} openQuota
 * @property {(words: string) => string} nameFromParts Empty if they make no name.
 * @property {() => string} holdId
 * @property {(status: number) => [string, string, string, string, string, number, number, number, number]} refusal
 */

/** @returns {Addon} */
function load() {
  try {
    // Not require: a test runner that loads these modules twice must get an addon for each copy.
    const loaded = { exports: /** @type {Addon} */ ({}) };
    process.dlopen(loaded, path.join(__dirname, "../../../build-node/allot.node"));
    return loaded.exports;
  } catch (cause) {
    const cure = 'install liballot, let this package run its install script, and run "npm rebuild allot"';
    throw new Error(`Allot's addon cannot be loaded; ${cure}`, { cause });
  }
}

const addon = load();
const frame = new Float64Array(addon.frame);
// A hold's opaque bytes are copied as integers, since a double may not keep its bits.
const frameWords = new Int32Array(addon.frame);

const Operation = Object.freeze({
  connect: 0,
  close: 1,
  reserve: 2,
  consume: 3,
  free: 4,
  query: 5,
  find: 6,
  findByKey: 7,
  sync: 8,
  commit: 9,
  progress: 10,
  release: 11,
  extend: 12,
});

const Field = Object.freeze({
  operation: 0,
  client: 1,
  patience: 2,
  count: 3,
  meterCount: 4,
  ttl: 5,
  wait: 6,
  bindToProcess: 7,
  reserveAgain: 8,
  allowStale: 9,
  quotas: 10,
  amounts: 18,
  quantities: 26,
  hold: 34,
  state: 46,
  expiresAt: 47,
  charged: 48,
  replayed: 49,
  available: 50,
  version: 51,
  limits: 52,
  usage: 76,
});

const Status = Object.freeze({ ok: 0, exhausted: 1, busy: 12, unavailable: 17, unpriced: 19 });

/**
 * Starts a request in the frame.
 * @param {number} operation
 * @param {number} client
 * @param {number} patience
 */
function begin(operation, client, patience) {
  frame[Field.operation] = operation;
  frame[Field.client] = client;
  frame[Field.patience] = patience;
  frame[Field.count] = frame[Field.meterCount] = frame[Field.ttl] = frame[Field.wait] = 0;
  frame[Field.bindToProcess] = frame[Field.reserveAgain] = 0;
}

/** Tries the frame's request on this thread, and returns its status. @param {Key} key @param {string} words */
function run(key, words) {
  return (key === "" && words === "" ? addon.run() : addon.run(key, words)) ?? Status.ok;
}

/** Whether a call with no patience might have succeeded with some. @param {number} status */
function needsPatience(status) {
  return status === Status.busy || status === Status.unavailable;
}

module.exports = { addon, frame, frameWords, Operation, Field, Status, begin, run, needsPatience };
