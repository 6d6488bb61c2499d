// Reads the addon's replies out of the frame.
"use strict";

const errors = require("./errors");
const { addon, frame, Field, Operation } = require("./native");

/** @import { Balance, Limit, QuotaUsage } from "../types" */

const BY_STATUS = new Map(Object.values(errors).map((kind) => [kind.status, kind]));

/** @type {(numbers: Float64Array, start: number, count: number) => Limit[]} */
function readLimits(numbers, start, count) {
  const limits = [];
  for (let at = start; at < start + 3 * count; at += 3) {
    limits.push({ limit: numbers[at], remaining: numbers[at + 1], resetsAt: numbers[at + 2] || null });
  }
  return limits;
}

/** @returns {Balance} */
function readBalance() {
  return {
    available: frame[Field.available],
    version: frame[Field.version],
    replayed: frame[Field.replayed] !== 0,
    limits: readLimits(frame, Field.limits, frame[Field.operation] === Operation.consume ? 1 : 0),
  };
}

/** @returns {QuotaUsage} */
function readUsage() {
  const at = Field.usage;
  return {
    limit: frame[at],
    committed: frame[at + 1],
    reserved: frame[at + 2],
    available: frame[at + 3],
    version: frame[at + 4],
    updatedAt: frame[at + 5] || null,
    resetsAt: frame[at + 6] || null,
    asOf: frame[at + 7],
    meteredAsOf: frame[at + 8] || null,
    queueLength: frame[at + 9],
    stale: frame[at + 10] !== 0,
  };
}

/** @param {number} code */
function readError(code) {
  const [status, message, quota, home, reason, available, retryAfter, queueLength, queuePosition] =
    addon.refusal(code);
  const operation = frame[Field.operation];
  // Only a level that refused gives a place in its queue, and limits.
  const hasLimits = queuePosition > 0 && (operation === Operation.reserve || operation === Operation.consume);
  const limits = readLimits(frame, Field.limits, hasLimits ? frame[Field.count] : 0);

  let text = message || status;
  if (quota) text += ` at ${JSON.stringify(quota)}`;
  if (status === "exhausted") text += `: ${available} available`;
  if (status === "invalid" && operation >= Operation.commit) {
    text += ": give what the reserve had, which is an amount for each quota, and usage for a budget";
  }
  if (reason) text += ` (${reason})`;
  if (retryAfter >= 0) text += `; retry after ${retryAfter} ms`;
  if (home) text += `; ask ${home}`;

  return Object.assign(new (BY_STATUS.get(status) ?? errors.AllotError)(text), {
    status,
    quota: quota || null,
    available,
    retryAfter: retryAfter >= 0 ? retryAfter : null,
    queueLength,
    queuePosition,
    home: home || null,
    reason: reason || null,
    limits,
  });
}

module.exports = { readLimits, readBalance, readUsage, readError };
