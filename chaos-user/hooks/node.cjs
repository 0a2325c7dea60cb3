// Tells pgchaos which line sends each statement through node-postgres. NODE_OPTIONS loads it into
// every Node process of the command. It changes nothing that the program sends, and keeps to the
// syntax of Node 10, since a syntax error would stop them all.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { fileURLToPath } = require("url");

const MOST_FRAMES = 8;
const LONGEST_SQL = 2000;
// Only the words are needed, to find the statement again among those that the kernel saw.
const MASKED = /'[^']*'?|\$(\w*)\$.*?(?:\$\1\$|$)|\$?\b\d+\b|(\/\*.*?(?:\*\/|$)|--[^\n]*)/gs;
const FRAME = /^\s+at (?:async )?(?:(.*?) \()?((?:file:\/\/)?\/.*):(\d+):\d+\)?$/;

/** The stack as text, which follows source maps, and as call sites, which know where functions start. */
function stacks() {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Error.stackTraceLimit = 100;
  try {
    const lines = String(new Error().stack).split("\n");
    Error.prepareStackTrace = (_, sites) => sites;
    return [lines.filter((it) => /^\s+at /.test(it)), new Error().stack];
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}

const pathOf = (place) => (place.startsWith("file:") ? fileURLToPath(place) : place);
const linesOfFiles = new Map();

/** Names a function that has no name by its first line, which stays the same when lines move. */
function nameByStart(site) {
  try {
    const file = pathOf(site.getFileName());
    linesOfFiles.set(file, linesOfFiles.get(file) || fs.readFileSync(file, "utf8").split("\n"));
    const start = linesOfFiles.get(file)[site.getEnclosingLineNumber() - 1].trim();
    const route = /(\w+)\(\s*["'`](\/[^"'`]*)/.exec(start);
    const digest = () => require("crypto").createHash("sha256").update(start).digest("hex").slice(0, 8);
    const isTopLevel = site.getEnclosingLineNumber() === 1 && site.getEnclosingColumnNumber() === 1;
    return isTopLevel ? null : route ? `${route[1]} ${route[2]}` : digest();
  } catch {
    return null;
  }
}

/** The user's frames, innermost first. */
function userFrames() {
  const [lines, sites] = stacks();
  const frames = [];
  lines.forEach((text, index) => {
    const [, name = "", place, line] = FRAME.exec(text) || [];
    if (place && !place.includes("/node_modules/") && !place.endsWith(__filename)) {
      const parts = name.replace(/ \[as .*/, "").split(".");
      const own = parts.pop().replace("<anonymous>", "") || null;
      const owner = parts.filter((it) => it !== "Object").join(".") || null;
      const within = own ? owner : sites.length === lines.length && nameByStart(sites[index]);
      frames.push([pathOf(place), Number(line), own, within || null]);
    }
  });
  return frames.slice(0, MOST_FRAMES);
}

// A Unix socket has no port. pgchaos knows it by this number plus its inode.
const UNIX_COOKIE = 2 ** 40;

function portOf({ localPort, _handle }) {
  const isUnix = _handle && _handle.constructor.name === "Pipe" && _handle.fd >= 0;
  return localPort || (isUnix ? UNIX_COOKIE + fs.fstatSync(_handle.fd).ino : 0);
}

function announce(sql, connection, frames) {
  const text = sql.slice(0, LONGEST_SQL).replace(MASKED, (_, __, comment) => (comment ? " " : "$1"));
  const line = `${process.hrtime.bigint()} ${portOf(connection.stream)} `;
  const record = JSON.stringify([sql.length > LONGEST_SQL ? `${text} ...` : text, false, frames]);
  fs.appendFileSync(path.join(__dirname, "statements"), `${line}${record}\n`);
}

// A pool and a client both queue a query, and send it later from a stack that has no user's frame.
let caller = null;
const callers = new WeakMap();

function calledFrom(frames, run) {
  const before = caller;
  caller = frames;
  try {
    return run();
  } finally {
    caller = before;
  }
}

function wrap(owner, name, around) {
  const method = owner && owner.prototype && owner.prototype[name];
  if (typeof method === "function") {
    owner.prototype[name] = function (...args) {
      return around(this, args, () => method.apply(this, args));
    };
  }
}

let pooled = null;

function patchPool(Pool) {
  wrap(Pool, "query", (pool, args, query) => {
    pooled = userFrames();
    try {
      return query();
    } finally {
      pooled = null;
    }
  });
  wrap(Pool, "connect", (pool, args, connect) => {
    const [frames, callback] = [pooled, args[0]];
    pooled = null;
    if (frames && typeof callback === "function") {
      args[0] = (...given) => calledFrom(frames, () => callback(...given));
    }
    return connect();
  });
}

function patchClient(Client) {
  wrap(Client, "query", (client, args, query) => {
    const frames = caller || userFrames();
    const result = calledFrom(frames, query);
    const [queued] = (client._queryQueue || client.queryQueue || []).slice(-1);
    if (queued && !callers.has(queued)) {
      callers.set(queued, frames);
    }
    return result;
  });
}

function patchQuery(Query) {
  wrap(Query, "submit", (query, [connection], submit) => {
    try {
      announce(query.text, connection, callers.get(query) || caller || []);
    } catch {
      // Such as a query that has only a name, or a run that has ended: its line stays unknown.
    }
    return submit();
  });
}

const PATCHES = [
  ["/pg-pool/index.js", patchPool],
  ["/pg/lib/client.js", patchClient],
  ["/pg/lib/query.js", patchQuery],
];

wrap(Module, "load", (module, [file], load) => {
  const result = load();
  for (const [ending, patch] of PATCHES) {
    if (String(file).endsWith(ending)) {
      patch(module.exports);
    }
  }
  return result;
});
