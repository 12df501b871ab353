// Keeps the newest few records of each device, which a header names, or else of each key.

import { compaction } from "./sdk/index.js";

export default compaction({
  config: { header: "device", keep: 2 },

  standing(record) {
    if (record.value?.length === 0) return "drop";
    const group = record.header(this.config.header);
    if (group === null && record.key === null) return "keep";
    return { group, rank: record.timestampMs, keep: this.config.keep };
  },
});
