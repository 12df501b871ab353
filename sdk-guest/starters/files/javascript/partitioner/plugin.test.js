import assert from "node:assert/strict";
import test from "node:test";
import definition from "./plugin.js";
import { Partitions, Record, bytes, configure } from "./sdk/index.js";

test("the VIP has the last partition to itself", () => {
  const plugin = configure(definition, '{"vip": "zenith"}');
  const place = (key) => plugin.place(new Record({ key: bytes(key) }), new Partitions(1001));
  assert.equal(place("zenith"), 1000);
  assert.equal(place("21"), 340);
});
