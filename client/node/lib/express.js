// Middleware for Express 4 and 5. It uses only what Node's own request and response have.
"use strict";

const { checkDuration, checkTtl, isUsage } = require("./arguments");
const errors = require("./errors");
const { RequestHold } = require("./request-hold");

/** @import { ServerResponse } from "node:http" */
/** @import { AllotError, Demands, Hold, Limit } from "../types" */

const MAX_TIMER = 2 ** 31 - 1;
const HTTP_STATUS = new Map([
  ["exhausted", 429],
  ["busy", 429],
  ["never_fits", 429],
  ["forbidden", 403],
  ["unknown_quota", 403],
  ["invalid", 400],
  ["unpriced", 400],
]);

/** @param {number} milliseconds */
const seconds = (milliseconds) => Math.max(0, Math.ceil(milliseconds / 1000));

/** @param {ServerResponse} response @param {readonly Limit[]} limits */
function setLimitHeaders(response, limits) {
  if (limits.length === 0 || response.headersSent) return;
  const { limit: size, remaining, resetsAt } = limits.reduce((a, b) => (b.remaining < a.remaining ? b : a));
  const reset = resetsAt === null ? 0 : seconds(resetsAt - Date.now());
  response.setHeader("X-RateLimit-Limit", size);
  response.setHeader("X-RateLimit-Remaining", remaining);
  response.setHeader("X-RateLimit-Reset", reset);
  response.setHeader("RateLimit", `"default";r=${remaining}${resetsAt === null ? "" : `;t=${reset}`}`);
  response.setHeader("RateLimit-Policy", `"default";q=${size}`);
}

/**
 * The limit of the first name at or under the level that refused, or all of them if there is none. Another
 * name may have fewer units left, and yet have had room.
 * @param {AllotError} error @param {Demands} quotas
 */
function refusingLimits({ quota: level, limits }, quotas) {
  if (limits.length === 0) return limits;
  // A budget's limit is the first, wherever its usage was in the call.
  const ordered = [...quotas].sort((a, b) => Number(isUsage(b[1])) - Number(isUsage(a[1])));
  const index = ordered.findIndex(([quota]) =>
    `${typeof quota === "string" ? quota : quota.name}/`.startsWith(`${level}/`),
  );
  return index < 0 ? limits : limits.slice(index, index + 1);
}

/** @param {ServerResponse} response @param {AllotError} error @param {Demands} quotas */
function setRefusalHeaders(response, error, quotas) {
  response.statusCode = HTTP_STATUS.get(error.status) ?? 503;
  setLimitHeaders(response, refusingLimits(error, quotas));
  if (error.status === "exhausted" || error.status === "busy") {
    response.setHeader("Retry-After", Math.max(1, seconds(error.retryAfter ?? 0)));
  }
}

/** It names no quota, since a name may have other users' text. @type {(error: AllotError, request: unknown, response: ServerResponse) => void} */
function sendStatus(error, request, response) {
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ status: error.status }));
}

/** @param {unknown} error */
function logError(error) {
  console.error("allot:", error);
}

/** @type {typeof import("../types/express").limit} */
function limit(client, describe, options = {}) {
  const { onRefusal = sendStatus, onError = logError } = options;
  const ttl = checkTtl(options.ttl ?? 30_000);
  const wait = checkDuration(options.wait ?? 0, "wait");
  const grace = Math.min(checkDuration(options.grace ?? 1000, "grace"), MAX_TIMER);

  /** @typedef {Parameters<typeof describe>[0]} Request */

  /**
   * @param {Hold} granted
   * @param {Demands} estimate
   * @param {AbortController} controller
   * @param {Request} request
   * @param {ServerResponse} response
   */
  function supervise(granted, estimate, controller, request, response) {
    /** @type {NodeJS.Timeout | undefined} */
    let graceTimer;
    /** @param {unknown} error */
    const report = (error) => {
      (async () => onError(error, request))().catch(logError);
    };
    const hold = new RequestHold(granted, controller, report, () => {
      clearInterval(heartbeat);
      clearTimeout(graceTimer);
    });
    const onClose = () => {
      // Judged now: a handler that fails because of the disconnect must not make the request free.
      const { statusCode } = response;
      const settle = () => hold.settle(statusCode, estimate);
      if (response.writableEnded) return void settle();
      // The handler may still be at work, and may yet learn what it used.
      if (granted.state === "held") graceTimer ??= setTimeout(settle, grace);
      controller.abort();
    };
    const heartbeat = setInterval(
      () => {
        hold.keepAlive(ttl);
        // A pipelined response that never got its turn on the socket has no "close" event.
        if (request.socket.destroyed) onClose();
      },
      Math.min(ttl / 3, MAX_TIMER),
    ).unref();
    response.once("close", onClose);
    return hold;
  }

  /** Returns whether the handler should run. @param {Request} request @param {ServerResponse} response */
  async function admit(request, response) {
    const controller = new AbortController();
    const abort = () => controller.abort();
    const isGone = () => controller.signal.aborted || request.socket.destroyed || response.writableEnded;
    response.once("close", abort);
    /** @type {Demands} */
    let asked = [];
    try {
      const call = await describe(request);
      if (call === null) return true;
      if (isGone()) return false;
      const { quotas, dimensions } = call;
      asked = quotas;
      const hold = await client.reserve(quotas, { ttl, wait, dimensions, signal: controller.signal });
      if (isGone()) {
        await hold.drop();
        return false;
      }
      setLimitHeaders(response, hold.limits);
      Object.assign(request, { hold: supervise(hold, quotas, controller, request, response) });
      return true;
    } catch (error) {
      if (isGone()) return false;
      if (!(error instanceof errors.AllotError) || response.headersSent) throw error;
      setRefusalHeaders(response, error, asked);
      await onRefusal(
        error,
        request,
        /** @type {Parameters<NonNullable<typeof options.onRefusal>>[2]} */ (response),
      );
      return false;
    } finally {
      response.off("close", abort);
    }
  }

  return (request, response, next) => {
    admit(request, response).then(
      (isAdmitted) => isAdmitted && next(),
      // Express would take a false value, or "route", as leave to go on.
      (error) => next(error instanceof Error ? error : new Error(String(error))),
    );
  };
}

module.exports = { limit };
