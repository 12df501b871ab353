// Gives one key the last partition to itself, and spreads the others over the rest.

import { Bytes, Config, Fields, Partitioner, Partitions, Record } from "./sdk";
import { Verdict, partitionFor } from "./sdk";

export class Plugin extends Partitioner {
  private vip: Bytes = new Bytes();

  fields(): Fields {
    return Fields.Key;
  }

  configure(config: Config): void {
    this.vip = Bytes.of(config.text("vip", "acme"));
  }

  place(record: Record, partitions: Partitions): Verdict {
    const key = record.key;
    const last = partitions.count - 1;
    if (!key) return Verdict.partition(partitions.bySeed(record));
    return Verdict.partition(key.equals(this.vip) ? last : partitionFor(key, last));
  }
}
