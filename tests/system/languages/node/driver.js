// Runs the scenarios that all the languages share: one line of words in, and one line out.
"use strict";

const readline = require("node:readline");
const allot = require("allot");

function splitAt(text, index) {
  return index < 0 ? [text, ""] : [text.slice(0, index), text.slice(index + 1)];
}

function amountOf(text) {
  if (!text.includes("=")) return Number(text);
  const pairs = text.split(",").map((pair) => pair.split("="));
  return Object.fromEntries(pairs.map(([meter, quantity]) => [meter, Number(quantity)]));
}

function requestOf(words) {
  const demands = [];
  const options = { dimensions: {} };
  for (const word of words) {
    const [kind, value] = splitAt(word, word.indexOf(":"));
    if (kind === "key") {
      options.key = value;
    } else if (kind === "ttl" || kind === "wait") {
      options[kind] = Number(value);
    } else if (kind === "dim") {
      const [name, text] = splitAt(value, value.indexOf("="));
      options.dimensions[name] = text;
    } else {
      const [quota, amount] = splitAt(word, word.lastIndexOf("@"));
      demands.push([quota, amountOf(amount)]);
    }
  }
  return { demands, options };
}

const holds = new Map();
const granted = ({ available, replayed }) => [available, Number(replayed)];
const commands = {
  async reserve(client, name, ...words) {
    const { demands, options } = requestOf(words);
    holds.set(name, await client.reserve(demands, options));
    return granted(holds.get(name));
  },
  async consume(client, ...words) {
    const { demands, options } = requestOf(words);
    return granted(await client.consume(...demands[0], options));
  },
  commit: (client, name, ...used) => holds.get(name).commit(...used.map(amountOf)),
  progress: (client, name, ...used) => holds.get(name).progress(...used.map(amountOf)),
  release: (client, name) => holds.get(name).release(),
  extend: (client, name, ttl) => holds.get(name).extend(Number(ttl)),
  async query(client, quota) {
    const { limit, committed, reserved, available } = await client.query(quota);
    return [limit, committed, reserved, available];
  },
};

async function main() {
  const client = await allot.connect();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, ...words] = line.trim().split(/\s+/);
    if (command === "") continue;
    try {
      console.log(["ok", ...((await commands[command](client, ...words)) ?? [])].join(" "));
    } catch (error) {
      if (!(error instanceof allot.AllotError)) throw error;
      console.log(
        error instanceof allot.Exhausted ? `exhausted ${error.quota} ${error.available}` : error.status,
      );
    }
  }
}

main();
