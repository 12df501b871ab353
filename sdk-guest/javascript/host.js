// What a plugin has of the broker: a console, a clock that stands still, and faults.

import host from "weirlog:plugin/console@1.0.0";

const CLOCK_MS = Date.UTC(2000, 0);

/** During the build there is no broker. */
let isConnected = false;

export function connect() {
  isConnected = true;
}

/** @type {(text: string) => string} */
export const encodable = (text) => text.slice(0, 1024).toWellFormed();

/** @type {(value: unknown) => string} */
function show(value) {
  const isPlain = Array.isArray(value) || value?.constructor === Object;
  return isPlain
    ? JSON.stringify(value, (_, it) => (typeof it === "bigint" ? `${it}` : it))
    : String(value);
}

/** @type {(...values: unknown[]) => void} */
function log(...values) {
  if (isConnected) host.log(encodable(values.map(show).join(" ")));
}

Object.assign(globalThis, { console: { debug: log, error: log, info: log, log, warn: log } });
// The real clock would trap.
Date.now = () => CLOCK_MS;

/**
 * Gives the broker an error's own backtrace, in place of the interpreter's.
 * @type {(error: unknown) => never}
 */
export function fault(error) {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  const frames = stack.split("\n").filter(Boolean).slice(0, 32);
  return host.panic(
    encodable(String(error)),
    frames.map((frame) => encodable(frame.replace(/^\s*at /, ""))),
  );
}
