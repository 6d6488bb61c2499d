// The hold of one HTTP request, from its grant until it is settled.
"use strict";

const { isUsage } = require("./arguments");
const { ExceedsHold, Invalid, Refused } = require("./errors");

/** @import { Amount, Demands, Hold } from "../types" */
/** @import { RequestHold as DeclaredRequestHold } from "../types/express" */

/** @implements {DeclaredRequestHold} */
class RequestHold {
  #hold;
  #controller;
  #onError;
  #onSettled;
  /** The most that the handler has reported. @type {Amount[] | null} */
  #progress = null;
  /** The handler's commit, which is tried again if the daemon was behind. @type {Amount[] | null} */
  #final = null;
  #hasUncountedUse = false;
  #isSettled = false;
  /** Calls take turns, so that settling sees what the handler's last call did. @type {Promise<unknown>} */
  #last = Promise.resolve();

  /**
   * @param {Hold} hold
   * @param {AbortController} controller
   * @param {(error: unknown) => void} onError
   * @param {() => void} onSettled
   */
  constructor(hold, controller, onError, onSettled) {
    this.#hold = hold;
    this.#controller = controller;
    this.#onError = onError;
    this.#onSettled = onSettled;
  }

  get id() {
    return this.#hold.id;
  }
  get limits() {
    return this.#hold.limits;
  }
  get signal() {
    return this.#controller.signal;
  }

  /** @param {Amount[]} used */
  progress(...used) {
    const copy = snapshot(used);
    return this.#inTurn(async () => {
      await this.#hold.progress(...copy);
      this.#progress = highest(copy, this.#progress ?? copy);
    });
  }

  /** @param {Amount[]} used */
  commit(...used) {
    const copy = snapshot(used);
    return this.#inTurn(() => this.#hold.commit(...(this.#final = copy)));
  }

  release() {
    return this.#inTurn(() => this.#hold.release());
  }

  /** For the middleware. @param {number} ttl */
  keepAlive(ttl) {
    return this.#inTurn(() => this.#hold.extend(ttl));
  }

  /**
   * For the middleware: ends the hold, unless the handler has.
   * @param {number} statusCode
   * @param {Demands} estimate
   */
  async settle(statusCode, estimate) {
    await this.#inTurn(() => {
      if (this.#hasUncountedUse) return this.#hold.commit();
      const used = this.#final ?? this.#progress;
      if (used !== null) return this.#hold.commit(...used);
      if (statusCode >= 500) return this.#hold.release();
      // A bad request counts against rates, but an invoice must not show usage for it.
      const usage = statusCode >= 400 ? estimate.map(([, amount]) => amount).find(isUsage) : undefined;
      if (usage === undefined) return this.#hold.commit();
      return this.#hold.commit(Object.fromEntries(Object.keys(usage).map((meter) => [meter, 0])));
    });
    this.#end();
  }

  /**
   * It never rejects. Otherwise a user who hangs up at the right moment could end a process whose handler
   * does not catch.
   * @param {() => Promise<void>} call
   */
  #inTurn(call) {
    const result = this.#last.then(async () => {
      if (this.#isSettled) return false;
      try {
        await call();
        return true;
      } catch (error) {
        // Use that could not be counted must not make the request free.
        if (error instanceof ExceedsHold || error instanceof Invalid) this.#hasUncountedUse = true;
        if (error instanceof Refused) this.#controller.abort(error);
        this.#onError(error);
        return false;
      } finally {
        if (this.#hold.state !== "held") this.#end();
      }
    });
    this.#last = result;
    return result;
  }

  #end() {
    this.#isSettled = true;
    this.#onSettled();
  }
}

/** @param {Amount[]} used */
function snapshot(used) {
  return used.map((amount) => (isUsage(amount) ? { ...amount } : amount));
}

/**
 * For each meter and quota, as an expiry would take it. A quota that either report leaves out stays out.
 * @param {Amount[]} first
 * @param {Amount[]} second
 * @returns {Amount[]}
 */
function highest(first, second) {
  const [ours, theirs] = [first, second].map((used) => used.filter((amount) => typeof amount === "number"));
  const amounts = ours.slice(0, theirs.length).map((amount, index) => Math.max(amount, theirs[index]));
  /** @type {Map<string, number>} */
  const usage = new Map();
  for (const [meter, quantity] of [...first, ...second].filter(isUsage).flatMap(Object.entries))
    usage.set(meter, Math.max(quantity, usage.get(meter) ?? 0));
  return usage.size === 0 ? amounts : [Object.fromEntries(usage), ...amounts];
}

module.exports = { RequestHold };
