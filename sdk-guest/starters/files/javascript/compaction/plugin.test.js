import assert from "node:assert/strict";
import test from "node:test";
import definition from "./plugin.js";
import { Record, bytes, configure } from "./sdk/index.js";

test("a record is ranked by time among those of its device", () => {
  const plugin = configure(definition, '{"header": "unit", "keep": 3}');
  const group = bytes("pump-1");
  const record = new Record({ headers: [{ key: bytes("unit"), value: group }], timestampMs: 1700 });
  assert.deepEqual(plugin.standing(record), { group, rank: 1700, keep: 3 });
  assert.equal(plugin.standing(new Record()), "keep");
});
