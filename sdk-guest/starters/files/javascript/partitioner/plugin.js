// Gives one key the last partition to itself, and spreads the others over the rest.

import { equal, partitionFor, partitioner } from "./sdk/index.js";

export default partitioner({
  config: { vip: "acme" },
  fields: ["key"],

  place(record, partitions) {
    const last = partitions.count - 1;
    if (record.key === null) return partitions.bySeed(record);
    return equal(record.key, this.config.vip) ? last : partitionFor(record.key, last);
  },
});
