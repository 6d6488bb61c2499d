// Calls that run on the addon's threads, and the signals that end them.
"use strict";

const { addon } = require("./native");

/** @type {Map<number, (status: number) => void>} */
const running = new Map();

addon.listen((job, status) => {
  const finish = running.get(job);
  running.delete(job);
  finish?.(status);
});

/**
 * Runs the frame's request on a thread. When `read` is called, the frame has that request and its reply.
 * @template T
 * @param {import("./native").Key} key
 * @param {string} words
 * @param {(status: number) => T} read
 * @returns {{ result: Promise<T>, stop: () => void }}
 */
function startJob(key, words, read) {
  const job = addon.start(key, words);
  let isOver = false;
  /** @type {Promise<T>} */
  const result = new Promise((resolve, reject) => {
    running.set(job, (status) => {
      isOver = true;
      try {
        resolve(read(status));
      } catch (error) {
        reject(error);
      }
    });
  });
  return { result, stop: () => void (isOver || addon.stop(job)) };
}

// One listener for each signal: Node warns of a leak when many calls share a signal and each adds its own.
/** @type {WeakMap<AbortSignal, Set<() => void>>} */
const watchers = new WeakMap();

/** @param {Event} event */
function notify(event) {
  for (const watcher of watchers.get(/** @type {AbortSignal} */ (event.target)) ?? []) watcher();
}

/** Returns a function that stops watching. @param {AbortSignal} signal @param {() => void} watcher */
function onAbort(signal, watcher) {
  const all = watchers.get(signal) ?? new Set();
  if (all.size === 0) signal.addEventListener("abort", notify);
  watchers.set(signal, all.add(watcher));
  return () => {
    if (all.delete(watcher) && all.size === 0) signal.removeEventListener("abort", notify);
  };
}

/**
 * Settles as `promise` does, or rejects as soon as the signal aborts.
 * @type {<T>(promise: Promise<T>, signal: AbortSignal | undefined) => Promise<T>}
 */
function unlessAborted(promise, signal) {
  if (signal === undefined) return promise;
  return new Promise((resolve, reject) => {
    const unwatch = onAbort(signal, () => reject(signal.reason));
    promise.then(resolve, reject).finally(unwatch);
  });
}

module.exports = { startJob, onAbort, unlessAborted };
