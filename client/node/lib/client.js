// A call first runs on the event loop, with no patience. If it would have had to sleep, it runs again on a thread.
"use strict";

const {
  MAX_ITEMS,
  checkAmount,
  checkDuration,
  checkKey,
  checkSignal,
  checkText,
  checkTtl,
  dimensionWords,
  isUsage,
  word,
  writeUsage,
} = require("./arguments");
const { Invalid, Unavailable } = require("./errors");
const { Hold } = require("./hold");
const { onAbort, startJob, unlessAborted } = require("./jobs");
const { frame, Field, Operation, Status, begin, run, needsPatience } = require("./native");
const { QuotaTable } = require("./quotas");
const { readBalance, readError, readUsage } = require("./replies");

/** @import { Amount, Client as DeclaredClient, ConnectOptions, Demands, Key, Quota, ReserveOptions } from "../types" */

/** @type {ReserveOptions} */
const NO_OPTIONS = Object.freeze({});

/** @param {ConnectOptions} [options] */
async function connect({ socket = "", domain = "", patience = 2000, allowStale = false } = {}) {
  // A worker's process.env is a copy, which the library would not see.
  const words =
    word(socket || (process.env.ALLOT_SOCKET ?? ""), "socket") +
    word(domain || (process.env.ALLOT_DOMAIN ?? ""), "domain");
  begin(Operation.connect, 0, checkDuration(patience, "patience"));
  frame[Field.allowStale] = allowStale ? 1 : 0;
  return startJob("", words, (status) => {
    if (status !== Status.ok) throw readError(status);
    return new Client(frame[Field.client], frame[Field.patience]);
  }).result;
}

/** @param {number} slot */
function isInFrame(slot) {
  for (let index = 0; index < frame[Field.count]; index++)
    if (frame[Field.quotas + index] === slot) return true;
  return false;
}

/** Puts the options in the frame, and returns the key. @param {ReserveOptions} options */
function writeOptions(options) {
  if (typeof options !== "object" || options === null) throw new Invalid("options must be an object");
  const { ttl, wait, key, signal, bindToProcess, reserveAgain } = options;
  checkSignal(signal);
  if (ttl !== undefined) frame[Field.ttl] = checkTtl(ttl);
  if (wait !== undefined) frame[Field.wait] = checkDuration(wait, "wait");
  if (bindToProcess) frame[Field.bindToProcess] = 1;
  if (reserveAgain) frame[Field.reserveAgain] = 1;
  return key === undefined ? "" : checkKey(key);
}

const closedError = () => new Unavailable("the client is closed");
function ignore() {}

/** @implements {DeclaredClient} */
class Client {
  #id;
  #quotas;
  /** While the daemon is down, calls try to attach to the next one, which may sleep. @type {import("./hold").Link} */
  #link;
  /** @type {Set<{ result: Promise<unknown>, stop: () => void }>} */
  #jobs = new Set();
  /** @type {Promise<void> | null} */
  #closing = null;
  /** @type {Promise<void>} */
  #lastSync = Promise.resolve();
  /** @type {Promise<void> | null} */
  #nextSync = null;

  /** @param {number} id @param {number} patience */
  constructor(id, patience) {
    this.#id = id;
    this.#quotas = new QuotaTable(id);
    this.#link = { patience, isDown: false };
  }

  /** @param {string} name @returns {Quota} */
  quota(name) {
    if (this.#closing !== null) throw closedError();
    return this.#quotas.get(name, () => false);
  }

  /**
   * @param {Quota | string | Demands} first
   * @param {Amount | ReserveOptions} [second]
   * @param {ReserveOptions} [third]
   * @returns {Promise<Hold>}
   */
  async reserve(first, second, third) {
    this.#begin(Operation.reserve);
    const isList = Array.isArray(first);
    const meters = isList ? this.#addAll(first) : this.#add(first, second);
    const options = /** @type {ReserveOptions | undefined} */ (isList ? second : third) ?? NO_OPTIONS;
    const key = writeOptions(options);
    const words = options.dimensions ? meters + dimensionWords(options.dimensions) : meters;
    if (this.#tryInline(key, words)) return new Hold(this.#link, meters, true);
    return this.#reserveOnThread(key, words, meters, options.signal);
  }

  /** @param {Quota | string} quota @param {Amount} amount @param {ReserveOptions} [options] */
  async consume(quota, amount, options = NO_OPTIONS) {
    this.#begin(Operation.consume);
    const meters = this.#add(quota, amount);
    const key = writeOptions(options);
    const words = options.dimensions ? meters + dimensionWords(options.dimensions) : meters;
    // What is spent cannot be taken back, so even after an abort the caller waits for the true answer.
    return this.#tryInline(key, words)
      ? readBalance()
      : this.#onThread(key, words, readBalance, options.signal);
  }

  /** @param {Quota | string} quota @param {number} amount @param {{ key?: Key }} [options] */
  async free(quota, amount, { key } = {}) {
    this.#begin(Operation.free);
    this.#add(quota, checkAmount(amount));
    return this.#onThread(writeOptions({ key }), "", readBalance);
  }

  /** @param {Quota | string} quota */
  async query(quota) {
    this.#begin(Operation.query);
    this.#add(quota, 0);
    const read = () => {
      const usage = readUsage();
      this.#link.isDown = usage.stale;
      return usage;
    };
    return this.#tryInline("", "") ? read() : this.#onThread("", "", read);
  }

  /** @param {string} id */
  async find(id) {
    this.#begin(Operation.find);
    return this.#onThread(checkText(id, "an id"), "", () => new Hold(this.#link, "", false));
  }

  /** @param {Quota | string} quota @param {Key} key */
  async findByKey(quota, key) {
    this.#begin(Operation.findByKey);
    this.#add(quota, 0);
    return this.#onThread(checkKey(key), "", () => new Hold(this.#link, "", false));
  }

  /** @param {{ signal?: AbortSignal }} [options] */
  async sync({ signal } = {}) {
    checkSignal(signal);
    // Callers share one sync, and so one thread. The one that is running may have begun too early for this one.
    if (this.#nextSync === null) {
      this.#nextSync = this.#lastSync.then(() => {
        this.#nextSync = null;
        this.#begin(Operation.sync);
        return this.#onThread("", "", ignore);
      });
      this.#lastSync = this.#nextSync.catch(ignore);
    }
    return unlessAborted(this.#nextSync, signal);
  }

  close() {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  async #close() {
    this.#quotas.clear();
    for (const job of this.#jobs) job.stop();
    await Promise.allSettled([...this.#jobs].map((job) => job.result));
    begin(Operation.close, this.#id, 0);
    // Without an attachment, a hold's call attaches anew.
    this.#link.isDown = true;
    await startJob("", "", ignore).result;
  }

  /** @param {number} operation */
  #begin(operation) {
    if (this.#closing !== null) throw closedError();
    begin(operation, this.#id, this.#link.patience);
  }

  /** Adds a quota to the frame. For usage, returns the meters as words. @param {unknown} quota @param {unknown} amount */
  #add(quota, amount) {
    const { slot } = this.#quotas.get(quota, isInFrame);
    const index = frame[Field.count]++;
    if (!isUsage(amount)) {
      frame[Field.quotas + index] = slot;
      frame[Field.amounts + index] = checkAmount(amount);
      return "";
    }
    // The budget goes first.
    for (let at = index; at > 0; at--) {
      frame[Field.quotas + at] = frame[Field.quotas + at - 1];
      frame[Field.amounts + at] = frame[Field.amounts + at - 1];
    }
    frame[Field.quotas] = slot;
    frame[Field.amounts] = 0;
    return writeUsage(amount);
  }

  /** @param {unknown[]} demands */
  #addAll(demands) {
    if (demands.length === 0 || demands.length > MAX_ITEMS)
      throw new Invalid("a reserve names 1 to 8 quotas");
    let meters = "";
    for (let index = 0; index < demands.length; index++) {
      const demand = demands[index];
      if (!Array.isArray(demand)) throw new Invalid("give a list of pairs, each of a quota and an amount");
      meters += this.#add(demand[0], demand[1]);
    }
    return meters;
  }

  /** Returns true for success and false if a thread must try, and throws a refusal. @param {Key} key @param {string} words */
  #tryInline(key, words) {
    if (this.#link.isDown) return false;
    const status = run(key, words);
    if (status === Status.ok) return true;
    if (status === Status.unavailable) this.#link.isDown = true;
    if (needsPatience(status) || (status === Status.exhausted && frame[Field.wait] > 0)) return false;
    throw readError(status);
  }

  /**
   * @template T
   * @param {Key} key
   * @param {string} words
   * @param {() => T} read
   * @param {AbortSignal} [signal]
   */
  #onThread(key, words, read, signal) {
    const job = startJob(key, words, (status) => {
      this.#jobs.delete(job);
      unwatch?.();
      // Only these two always need a live daemon.
      const operation = frame[Field.operation];
      if (operation === Operation.reserve || operation === Operation.consume) {
        this.#link.isDown = status === Status.unavailable;
      }
      if (status === Status.ok) return read();
      signal?.throwIfAborted();
      throw this.#closing === null ? readError(status) : closedError();
    });
    const unwatch = signal && onAbort(signal, job.stop);
    this.#jobs.add(job);
    return job.result;
  }

  /** @param {Key} key @param {string} words @param {string} meters @param {AbortSignal | undefined} signal */
  async #reserveOnThread(key, words, meters, signal) {
    const granted = this.#onThread(key, words, () => new Hold(this.#link, meters, false), signal);
    try {
      return await unlessAborted(granted, signal);
    } catch (error) {
      granted.then((hold) => hold.drop(), ignore);
      throw error;
    }
  }
}

module.exports = { connect };
