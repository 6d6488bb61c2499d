// Checks what callers give, before any of it reaches the addon.
"use strict";

const { Invalid } = require("./errors");
const { frame, Field } = require("./native");

/** @import { Dimensions, Usage } from "../types" */

const MAX_ITEMS = 8;
const MAX_DURATION = 366 * 24 * 3600 * 1000;
// C would stop at a NUL, and UTF-8 has no lone surrogate. Either could make two users' texts the same.
const UNSAFE_TEXT = /[\0\p{Surrogate}]/u;
const UNSAFE_KEY = /\p{Surrogate}/u;

/** @param {unknown} amount */
function checkAmount(amount) {
  if (typeof amount === "number" && Number.isSafeInteger(amount) && amount >= 0) return amount;
  throw new Invalid("an amount must be a whole number that is not negative");
}

/** @param {unknown} duration @param {string} what */
function checkDuration(duration, what) {
  if (typeof duration === "number" && duration >= 0) return Math.min(Math.ceil(duration), MAX_DURATION);
  throw new Invalid(`${what} must be a number of milliseconds`);
}

/** @param {unknown} ttl */
function checkTtl(ttl) {
  if (typeof ttl === "number" && ttl > 0 && ttl <= MAX_DURATION) return Math.ceil(ttl);
  throw new Invalid("ttl must be a number of milliseconds, from 1 ms to 366 days");
}

/** @param {unknown} text @param {string} what */
function checkText(text, what) {
  if (typeof text === "string" && !UNSAFE_TEXT.test(text)) return text;
  throw new Invalid(`${what} must be a well-formed string with no NUL`);
}

/** An empty key would silently be no key. @param {unknown} key */
function checkKey(key) {
  if (typeof key === "string" ? !UNSAFE_KEY.test(key) : key instanceof Uint8Array) {
    const checked = /** @type {string | Uint8Array} */ (key);
    if (checked.length > 0) return checked;
  }
  throw new Invalid("a key must be a well-formed string or a Uint8Array, and not empty");
}

/** Throws its reason if it has aborted. @param {AbortSignal | undefined} signal */
function checkSignal(signal) {
  if (signal === undefined) return;
  if (typeof signal?.throwIfAborted !== "function") throw new Invalid("signal must be an AbortSignal");
  signal.throwIfAborted();
}

/** As the addon takes each of several texts. @param {unknown} text @param {string} what */
function word(text, what) {
  return checkText(text, what) + "\0";
}

/** @type {(amount: unknown) => amount is Usage} */
const isUsage = (amount) => typeof amount === "object" && amount !== null && !Array.isArray(amount);

/** Puts the quantities in the frame, and returns the meters as words. @param {Usage} usage */
function writeUsage(usage) {
  if (frame[Field.meterCount] !== 0) throw new Invalid("only one quota of a call takes usage");
  const meters = Object.keys(usage);
  if (meters.length === 0 || meters.length >= MAX_ITEMS) throw new Invalid("usage names 1 to 7 meters");
  let words = "";
  for (let index = 0; index < meters.length; index++) {
    frame[Field.quantities + index] = checkAmount(usage[meters[index]]);
    words += word(meters[index], "a meter");
  }
  frame[Field.meterCount] = meters.length;
  return words;
}

/** @param {Dimensions} dimensions */
function dimensionWords(dimensions) {
  const names = Object.keys(dimensions);
  if (names.length > MAX_ITEMS) throw new Invalid("a call has at most 8 dimensions");
  if (names.length > 0 && frame[Field.meterCount] === 0) {
    throw new Invalid("dimensions go with usage, which gives a quantity for each meter");
  }
  let words = "";
  for (const name of names)
    words += word(name, "a dimension") + word(dimensions[name], "a dimension's value");
  return words;
}

module.exports = {
  MAX_ITEMS,
  checkAmount,
  checkDuration,
  checkTtl,
  checkText,
  checkKey,
  checkSignal,
  word,
  isUsage,
  writeUsage,
  dimensionWords,
};
