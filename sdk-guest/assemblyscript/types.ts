import { Bytes } from "./bytes";

/** The stage that a plugin is for. */
export enum Kind {
  Partitioner = 1,
  Dedup,
  DeadLetter,
  Retention,
  Compaction,
}

export class Header {
  constructor(
    public key: Bytes,
    public value: Bytes | null,
  ) {}
}

/** A Kafka record. Null differs from empty. It is reused for the next, so copy what you keep. */
export class Record {
  key: Bytes | null = null;
  /** Null in a tombstone. */
  value: Bytes | null = null;
  headers: Header[] = [];
  timestampMs: i64 = 0;
  /** -1 on the produce path. */
  offset: i64 = -1;
  /** Stands in for randomness. Copies of a record share it, if the topic has dedup. */
  seed: u64 = 0;

  /** The value of the last header with this name. */
  header(name: Bytes): Bytes | null {
    for (let i = this.headers.length - 1; i >= 0; i--) {
      if (this.headers[i].key.equals(name)) return this.headers[i].value;
    }
    return null;
  }
}

/** What a partitioner knows of the topic. */
export class Partitions {
  constructor(
    public count: u32,
    /** The one that the client sent the record to. */
    public chosen: u32 = 0,
  ) {}

  /** An even spread for records that have nothing to hash. */
  bySeed(record: Record): u32 {
    return <u32>(record.seed % this.count);
  }
}

/** Why a record became a dead letter. */
export class Rejection {
  constructor(
    public stage: Kind,
    public reason: string,
  ) {}
}

/** Event times are those of its records, and append times the broker's. */
export class Segment {
  firstOffset: i64 = 0;
  lastOffset: i64 = 0;
  sizeBytes: u64 = 0;
  minEventMs: i64 = 0;
  maxEventMs: i64 = 0;
  firstAppendMs: i64 = 0;
  lastAppendMs: i64 = 0;
}

/** A partition, as a retention plugin sees it. */
export class Log {
  nowMs: i64 = 0;
  /** The present log start. */
  startOffset: i64 = 0;
  /** The highest log start that is allowed. */
  endOffset: i64 = 0;
  /** The oldest is first. */
  segments: Segment[] = [];
  /** The next offset that each consumer group will read. */
  committed: Map<string, i64> = new Map();
}
