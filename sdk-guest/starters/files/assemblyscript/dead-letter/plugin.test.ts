// Only an object with the field is accepted.

import { Plugin } from "./plugin";
import { Bytes, Record, configure } from "./sdk";

const plugin = new Plugin();
assert(configure(plugin, '{"required": "user"}') == null);

function check(value: string): string {
  const record = new Record();
  record.value = Bytes.of(value);
  return plugin.check(record).toString();
}

assert(check('{"user": 7}') == "pass");
assert(check('{"user": null}') == "reject the field user is missing");
assert(check("user=7") == "reject the value is not a JSON object");
