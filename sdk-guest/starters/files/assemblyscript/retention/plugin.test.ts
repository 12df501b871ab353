// Only what is both read and old goes.

import { Plugin } from "./plugin";
import { Log, Segment, configure } from "./sdk";

const plugin = new Plugin();
assert(configure(plugin, '{"group": "g", "keep_ms": 100}') == null);

const recent: Segment = { firstOffset: 10, lastAppendMs: 950 };
const log: Log = { nowMs: 1000, endOffset: 20, segments: [recent] };
log.committed.set("g", 4);
assert(plugin.start(log).toString() == "start 4");
log.committed.set("g", 15);
assert(plugin.start(log).toString() == "start 10");
