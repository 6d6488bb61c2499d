"use strict";

/** @import { Limit } from "../types" */

class AllotError extends Error {
  static status = "error";
  /** @type {string | null} */
  quota = null;
  available = 0;
  /** @type {number | null} */
  retryAfter = null;
  queueLength = 0;
  queuePosition = 0;
  /** @type {string | null} */
  home = null;
  /** @type {string | null} */
  reason = null;
  /** @type {readonly Limit[]} */
  limits = [];

  /** @param {string} [message] */
  constructor(message) {
    super(message);
    this.status = new.target.status;
  }

  /** @override */
  get name() {
    return this.constructor.name;
  }
}

class Refused extends AllotError {}
class Invalid extends AllotError {}
class Unavailable extends AllotError {}
class Busy extends Unavailable {}
class Exhausted extends Refused {}
class NeverFits extends Refused {}
class UnknownQuota extends Refused {}
class UnknownReservation extends Refused {}
class KeyConflict extends Refused {}
class AlreadyCommitted extends Refused {}
class AlreadyReleased extends Refused {}
class Expired extends Refused {}
class ExceedsHold extends Refused {}
class ExceedsUsage extends Refused {}
class TableFull extends Refused {}
class Forbidden extends Refused {}
class Elsewhere extends Refused {}
class Unpriced extends Refused {}

module.exports = {
  AllotError,
  Refused,
  Invalid,
  Unavailable,
  Busy,
  Exhausted,
  NeverFits,
  UnknownQuota,
  UnknownReservation,
  KeyConflict,
  AlreadyCommitted,
  AlreadyReleased,
  Expired,
  ExceedsHold,
  ExceedsUsage,
  TableFull,
  Forbidden,
  Elsewhere,
  Unpriced,
};

// A class is named for its status: NeverFits is for never_fits.
for (const [name, kind] of Object.entries(module.exports)) {
  if (kind !== AllotError && kind !== Refused) kind.status = name.replace(/\B[A-Z]/g, "_$&").toLowerCase();
}
