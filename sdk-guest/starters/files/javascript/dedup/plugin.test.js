import assert from "node:assert/strict";
import test from "node:test";
import definition from "./plugin.js";
import { Record, bytes, configure, text } from "./sdk/index.js";

test("the id is the header in its normal form", () => {
  const plugin = configure(definition, '{"header": "guid"}');
  const headers = [{ key: bytes("guid"), value: bytes("6F1C2A9E83B44D579A0E5C7D1B2F3A41") }];
  assert.equal(text(plugin.id(new Record({ headers }))), "6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41");
  assert.throws(() => plugin.id(new Record()), /guid is missing/);
});
