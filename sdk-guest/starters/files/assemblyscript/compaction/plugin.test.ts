// A record is ranked by time among those of its device.

import { Plugin } from "./plugin";
import { Bytes, Header, Record, configure } from "./sdk";

const plugin = new Plugin();
assert(configure(plugin, '{"header": "unit", "keep": 3}') == null);

const record: Record = { timestampMs: 1700 };
assert(plugin.standing(record).toString() == "keep");
record.headers.push(new Header(Bytes.of("unit"), Bytes.of("pump-1")));
assert(plugin.standing(record).toString() == "rank pump-1 1700 3");
