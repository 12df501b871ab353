// Keeps the newest few records of each device, which a header names, or else of each key.

import { Bytes, Compaction, Config, Record, Verdict } from "./sdk";

export class Plugin extends Compaction {
  private header: Bytes = new Bytes();
  private keep: u32 = 0;

  configure(config: Config): void {
    this.header = Bytes.of(config.text("header", "device"));
    const keep = config.integer("keep", 2);
    if (keep < 1 || keep > <i64>u32.MAX_VALUE) config.refuse("`keep` is out of range");
    this.keep = <u32>keep;
  }

  standing(record: Record): Verdict {
    const value = record.value;
    if (value && value.length == 0) return Verdict.drop();
    const group = record.header(this.header);
    if (!group && !record.key) return Verdict.keep();
    return Verdict.rank(group, record.timestampMs, this.keep);
  }
}
