// Deletes what a consumer group has read, except in segments that were written lately.

import { Config, Log, Retention, Verdict } from "./sdk";

export class Plugin extends Retention {
  private group: string = "";
  private keepMs: i64 = 0;

  configure(config: Config): void {
    this.group = config.text("group", "billing");
    this.keepMs = config.integer("keep_ms", 3_600_000);
  }

  start(log: Log): Verdict {
    if (!log.committed.has(this.group)) {
      return Verdict.reject(`the group ${this.group} has committed nothing`);
    }
    let start = log.committed.get(this.group);
    for (let i = 0; i < log.segments.length; i++) {
      const segment = log.segments[i];
      if (segment.lastAppendMs > log.nowMs - this.keepMs) start = min(start, segment.firstOffset);
    }
    return Verdict.start(min(max(start, log.startOffset), log.endOffset));
  }
}
