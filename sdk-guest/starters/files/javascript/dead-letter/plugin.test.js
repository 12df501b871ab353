import assert from "node:assert/strict";
import test from "node:test";
import definition from "./plugin.js";
import { Record, bytes, configure } from "./sdk/index.js";

test("only an object with the field is accepted", () => {
  const plugin = configure(definition, '{"required": "user"}');
  const check = (value) => plugin.check(new Record({ value: bytes(value) }));
  assert.equal(check('{"user": 7}'), "accept");
  assert.throws(() => check('{"user": null}'), /user is missing/);
  assert.throws(() => check("user=7"), /not a JSON object/);
});
