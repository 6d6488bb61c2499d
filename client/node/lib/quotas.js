// Names, and the library's handles for them.
"use strict";

const { checkText, word } = require("./arguments");
const { Invalid } = require("./errors");
const { addon } = require("./native");

const MAX_HANDLES = 1 << 16;
const MAX_NAME_LENGTH = 255;

/** @param {string[]} parts */
function quotaName(...parts) {
  const name = addon.nameFromParts(parts.map((part) => word(part, "a part of a name")).join(""));
  if (name === "") throw new Invalid("a name has 1 to 8 parts, and at most 255 bytes");
  return name;
}

class Quota {
  /** @param {string} name @param {QuotaTable | null} table @param {number} slot */
  constructor(name, table, slot) {
    /** @readonly */
    this.name = name;
    /** Null once the handle has been closed. */
    this.table = table;
    this.slot = slot;
  }

  toString() {
    return this.name;
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `Quota ${JSON.stringify(this.name)}`;
  }
}

// A client's open handles. The oldest makes way for a new one, so memory is bounded without the help of the
// garbage collector. A Quota whose handle was closed goes by its name.
class QuotaTable {
  #client;
  /** @type {Map<string, Quota>} */
  #byName = new Map();
  /** @type {Quota[]} */
  #bySlot = [];
  #next = 0;

  /** @param {number} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * @param {unknown} quota
   * @param {(slot: number) => boolean} isInUse Whether the call that is being written has the slot.
   * @returns {Quota}
   */
  get(quota, isInUse) {
    if (quota instanceof Quota) return quota.table === this ? quota : this.get(quota.name, isInUse);
    return this.#byName.get(/** @type {string} */ (quota)) ?? this.#open(quota, isInUse);
  }

  clear() {
    this.#byName.clear();
    this.#bySlot = [];
  }

  /** @param {unknown} given @param {(slot: number) => boolean} isInUse */
  #open(given, isInUse) {
    const text = checkText(given, "a quota's name");
    if (text.length > MAX_NAME_LENGTH) throw new Invalid("a name has at most 255 bytes");
    // A copy, because a slice of a request's body would keep all of that body alive.
    const name = Buffer.from(text).toString();
    while (isInUse(this.#next)) this.#next = (this.#next + 1) % MAX_HANDLES;
    const slot = this.#next;
    addon.openQuota(this.#client, slot, name);
    this.#next = (slot + 1) % MAX_HANDLES;

    const evicted = this.#bySlot[slot];
    if (evicted !== undefined) {
      evicted.table = null;
      this.#byName.delete(evicted.name);
    }
    const quota = new Quota(name, this, slot);
    this.#bySlot[slot] = quota;
    this.#byName.set(name, quota);
    return quota;
  }
}

module.exports = { quotaName, QuotaTable };
