import assert from "node:assert/strict";
import test from "node:test";
import definition from "./plugin.js";
import { configure } from "./sdk/index.js";

test("only what is both read and old goes", () => {
  const plugin = configure(definition, '{"group": "g", "keep_ms": 100}');
  const segments = [{ firstOffset: 10, lastAppendMs: 950 }];
  const log = { nowMs: 1000, startOffset: 0, endOffset: 20, segments };
  assert.equal(plugin.start({ ...log, committed: new Map([["g", 4]]) }), 4);
  assert.equal(plugin.start({ ...log, committed: new Map([["g", 15]]) }), 10);
});
