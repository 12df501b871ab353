// Deletes what a consumer group has read, except in segments that were written lately.

import { Reject, retention } from "./sdk/index.js";

export default retention({
  config: { group: "billing", keep_ms: 3_600_000 },

  start({ nowMs, startOffset, endOffset, segments, committed }) {
    const read = committed.get(this.config.group);
    if (read === undefined)
      throw new Reject(`the group ${this.config.group} has committed nothing`);
    const recent = segments.find((segment) => segment.lastAppendMs > nowMs - this.config.keep_ms);
    return Math.max(startOffset, Math.min(read, recent?.firstOffset ?? endOffset, endOffset));
  },
});
