// The VIP has the last partition to itself.

import { Plugin } from "./plugin";
import { Bytes, Partitions, Record, configure } from "./sdk";

const plugin = new Plugin();
assert(configure(plugin, '{"vip": "zenith"}') == null);

function place(key: string): string {
  const record = new Record();
  record.key = Bytes.of(key);
  return plugin.place(record, new Partitions(1001)).toString();
}

assert(place("zenith") == "partition 1000");
assert(place("21") == "partition 340");
