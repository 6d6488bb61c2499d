// Compiles the addon when the package is installed. It downloads nothing: Node-API is the same in every
// release of Node, so any installed copy of its headers will do.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

/** @type {(message: string) => never} */
function fail(message) {
  console.error(`allot: ${message}`);
  process.exit(1);
}

/** Splits words as a shell would, since pkg-config escapes the spaces in a path. @param {string} text */
function words(text) {
  return (text.match(/(?:\\.|\S)+/g) ?? []).map((word) => word.replace(/\\(.)/g, "$1"));
}

/** @param {string} option */
function pkgConfig(option) {
  const result = spawnSync(process.env.PKG_CONFIG || "pkg-config", [option, "allot"], { encoding: "utf8" });
  if (result.error) fail("cannot run pkg-config; install it");
  if (result.status !== 0) fail("pkg-config cannot find liballot; install Allot, or set PKG_CONFIG_PATH");
  return words(result.stdout);
}

function nodeHeaders() {
  const prefixes = [process.env.npm_config_nodedir, path.resolve(process.execPath, "../.."), "/usr"];
  const folders = prefixes.flatMap((prefix) => (prefix ? [path.join(prefix, "include/node")] : []));
  return (
    folders.find((folder) => fs.existsSync(path.join(folder, "node_api.h"))) ??
    fail(`node_api.h is not in ${folders.join(" or ")}; on Debian, install libnode-dev`)
  );
}

const sources = path.join(__dirname, "native");
const output = path.resolve(__dirname, "../../build-node/allot.node");
const [compiler, ...options] = [
  ...words(process.env.CXX || "c++"),
  ...words("-std=c++20 -O2 -Wall -Wextra -Wno-missing-field-initializers -fvisibility=hidden -fPIC -shared"),
  ...words(process.env.CXXFLAGS ?? ""),
  ...["-pthread", "-isystem", nodeHeaders(), "-I", sources, ...pkgConfig("--cflags")],
  ...["-x", "c++", "-", "-o", output, ...pkgConfig("--libs")],
  ...pkgConfig("--libs-only-L").map((option) => `-Wl,-rpath,${path.resolve(option.slice(2))}`),
  // The addon's threads may outlive the worker that loaded it.
  "-Wl,-z,nodelete",
];
// As one unit, so that the standard headers are parsed once.
const input = fs
  .readdirSync(sources)
  .filter((name) => name.endsWith(".cpp"))
  .map((name) => `#include "${name}"\n`)
  .join("");

fs.mkdirSync(path.dirname(output), { recursive: true });
const result = spawnSync(compiler, options, { input, stdio: ["pipe", "inherit", "inherit"] });
if (result.status === null) fail(`cannot run ${compiler}; install g++, or set CXX`);
if (result.status !== 0) fail("the addon did not compile; is liballot of the same release as this package?");
