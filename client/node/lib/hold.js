"use strict";

const { MAX_ITEMS, checkAmount, checkTtl, isUsage, writeUsage } = require("./arguments");
const { Invalid } = require("./errors");
const { startJob } = require("./jobs");
const { addon, frame, frameWords, Field, Operation, Status, begin, run, needsPatience } = require("./native");
const { readError, readLimits } = require("./replies");

/** @import { Amount, Hold as DeclaredHold } from "../types" */
/** @typedef {{ patience: number, isDown: boolean }} Link What a hold needs to know of its client. */

const STATES = /** @type {const} */ (["held", "committed", "released", "expired"]);
const OPAQUE_WORDS = 2 * (Field.state - Field.hold);

// A hold keeps its copy of the reply in a part of a shared array, as small Buffers do. An array of its own, or
// native memory with a finalizer, would cost more than the reserve.
const CHUNK_LENGTH = 2048;
let chunk = { numbers: new Float64Array(0), words: new Int32Array(0) };
let chunkUsed = 0;

/** @param {number} length */
function allocate(length) {
  if (chunkUsed + length > chunk.numbers.length) {
    const numbers = new Float64Array(CHUNK_LENGTH);
    chunk = { numbers, words: new Int32Array(numbers.buffer) };
    chunkUsed = 0;
  }
  chunkUsed += length;
  return chunkUsed - length;
}

function ignore() {}

/** @implements {DeclaredHold} */
class Hold {
  #link;
  #chunk;
  /** Added to a field's place in the frame, it gives that field's place in the chunk. */
  #offset;
  #nameCount;
  #meters;
  #isImpatient;
  #isOwned;
  #hasProgress = false;
  /** The last call that is still on its way. A hold has one at a time. @type {Promise<void> | null} */
  #pending = null;

  /**
   * Takes the hold in the frame.
   * @param {Link} link
   * @param {string} meters The reserve's, as words.
   * @param {boolean} isImpatient Whether the event loop's own client made it. No other's may be used there.
   */
  constructor(link, meters, isImpatient) {
    const isReserve = frame[Field.operation] === Operation.reserve;
    this.#link = link;
    this.#meters = meters;
    this.#isImpatient = isImpatient;
    this.#isOwned = isReserve && frame[Field.replayed] === 0;
    this.#nameCount = isReserve ? frame[Field.count] : 0;
    const end = Field.limits + 3 * this.#nameCount;
    this.#offset = allocate(end - Field.hold) - Field.hold;
    this.#chunk = chunk;
    this.#store(end);
  }

  get id() {
    this.#load();
    return addon.holdId();
  }
  get state() {
    return STATES[this.#get(Field.state)];
  }
  get expiresAt() {
    return this.#get(Field.expiresAt) || null;
  }
  get charged() {
    return this.#get(Field.charged) !== 0;
  }
  get replayed() {
    return this.#get(Field.replayed) !== 0;
  }
  get available() {
    return this.#get(Field.available);
  }
  get version() {
    return this.#get(Field.version);
  }
  get limits() {
    return readLimits(this.#chunk.numbers, this.#offset + Field.limits, this.#nameCount);
  }

  /** @param {Amount[]} used */
  async commit(...used) {
    return this.#call(Operation.commit, used, 0);
  }

  /** @param {Amount[]} used */
  async progress(...used) {
    return this.#call(Operation.progress, used, 0);
  }

  async release() {
    return this.#call(Operation.release, [], 0);
  }

  /** @param {number} ttl */
  async extend(ttl) {
    return this.#call(Operation.extend, [], checkTtl(ttl));
  }

  // Not allot_drop, which cannot say that it was too busy.
  async drop() {
    while (this.#pending !== null) await this.#pending;
    if (!this.#isOwned || this.state !== "held") return;
    this.#isOwned = false;
    // The daemon commits the progress when the hold expires. After a failure, the TTL ends the hold.
    await (this.#hasProgress ? this.extend(1) : this.release()).catch(ignore);
  }

  detach() {
    this.#isOwned = false;
    return this.id;
  }

  [Symbol.asyncDispose]() {
    return this.drop();
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `Hold ${this.id} ${this.state}`;
  }

  /** @param {number} field */
  #get(field) {
    return this.#chunk.numbers[this.#offset + field];
  }

  #load() {
    const words = this.#chunk.words;
    const start = 2 * (this.#offset + Field.hold);
    for (let index = 0; index < OPAQUE_WORDS; index++)
      frameWords[2 * Field.hold + index] = words[start + index];
  }

  /** @param {number} end The first field that is not copied. */
  #store(end) {
    const { words, numbers } = this.#chunk;
    const offset = this.#offset;
    const start = 2 * (offset + Field.hold);
    for (let index = 0; index < OPAQUE_WORDS; index++)
      words[start + index] = frameWords[2 * Field.hold + index];
    for (let field = Field.state; field < end; field++) numbers[offset + field] = frame[field];
  }

  /** @param {number} operation @param {Amount[]} used @param {number} ttl */
  #call(operation, used, ttl) {
    if (this.#pending === null) return this.#track(this.#send(operation, used, ttl));
    const copy = used.map((amount) => (isUsage(amount) ? { ...amount } : amount));
    return this.#track(this.#pending.then(() => this.#send(operation, copy, ttl)));
  }

  /** @param {Promise<void> | undefined} result */
  #track(result) {
    if (result === undefined) return undefined;
    const clear = () => {
      if (this.#pending === pending) this.#pending = null;
    };
    const pending = result.then(clear, clear);
    this.#pending = pending;
    return result;
  }

  /** @param {number} operation @param {Amount[]} used @param {number} ttl */
  #send(operation, used, ttl) {
    begin(operation, 0, this.#link.patience);
    frame[Field.ttl] = ttl;
    const meters = writeUsed(used);
    this.#load();
    if (this.#isImpatient && !this.#link.isDown && this.#hasMeters(meters)) {
      const status = run("", meters);
      if (!needsPatience(status)) return void this.#read(status);
    }
    return startJob("", meters, (status) => this.#read(status)).result;
  }

  /** Only the daemon can price a meter that was not reserved. @param {string} meters */
  #hasMeters(meters) {
    if (meters === "" || meters === this.#meters) return true;
    const reserved = this.#meters.split("\0");
    return meters.split("\0").every((meter) => reserved.includes(meter));
  }

  /** @param {number} status */
  #read(status) {
    // The other fields are as the reserve left them.
    this.#store(Field.replayed);
    if (status !== Status.ok) throw readError(status);
    if (frame[Field.operation] === Operation.progress) this.#hasProgress = true;
  }
}

/** Puts the amounts in the frame, and returns the meters as words. @param {Amount[]} used */
function writeUsed(used) {
  if (used.length > MAX_ITEMS) throw new Invalid("a hold has at most 8 amounts");
  let meters = "";
  let count = 0;
  for (let index = 0; index < used.length; index++) {
    const amount = used[index];
    if (isUsage(amount)) meters = writeUsage(amount);
    else frame[Field.amounts + count++] = checkAmount(amount);
  }
  frame[Field.count] = count;
  return meters;
}

module.exports = { Hold };
