import { Bytes } from "./bytes";

const NAMES = ["", "pass", "drop", "reject", "id", "partition", "topic", "keep", "rank", "start"];

/** A plugin's answer. */
export class Verdict {
  constructor(
    readonly tag: u32,
    readonly number: u32 = 0,
    readonly wide: i64 = 0,
    readonly bytes: Bytes | null = null,
  ) {}

  /** The default: accept, no id, stay, delete nothing, or compact by key. */
  static pass(): Verdict {
    return PASS;
  }

  /** From `check` or `standing`: discards the record. */
  static drop(): Verdict {
    return DROP;
  }

  /** Makes the record a dead letter. In retention and compaction it keeps the data. */
  static reject(reason: string): Verdict {
    return new Verdict(3, 0, 0, Bytes.of(reason));
  }

  /** From `id`: 1 to 256 bytes. */
  static id(id: Bytes): Verdict {
    return new Verdict(4, 0, 0, id);
  }

  /** From `place`: a partition below the count. */
  @inline
  static partition(partition: u32): Verdict {
    const made = PARTITIONS;
    return partition < <u32>made.length ? unchecked(made[partition]) : makePartition(partition);
  }

  /** From `standing`: the record stays, and removes no other. */
  static keep(): Verdict {
    return KEEP;
  }

  /** From `standing`: the `keep` highest ranks of a group stay. A null group is the key. */
  static rank(group: Bytes | null, rank: i64, keep: u32 = 1): Verdict {
    return new Verdict(8, keep, rank, group);
  }

  /** From `start`: the first offset to keep, from `startOffset` to `endOffset` inclusive. */
  static start(offset: i64): Verdict {
    return new Verdict(9, 0, offset);
  }

  /** For tests, as in "partition 3", "id abc" or "rank pump-1 1700 2". */
  toString(): string {
    const words = [NAMES[this.tag]];
    const bytes = this.bytes;
    if (bytes) words.push(bytes.toString());
    if (this.tag >= 8) words.push(this.wide.toString());
    if (this.tag == 5 || this.tag == 8) words.push(this.number.toString());
    return words.join(" ");
  }
}

// The commonest are made once.
const PASS = new Verdict(1);
const DROP = new Verdict(2);
const KEEP = new Verdict(7);
const PARTITIONS: Verdict[] = [];
const MAX_KEPT_PARTITIONS: u32 = 1024;

function makePartition(partition: u32): Verdict {
  while (<u32>PARTITIONS.length < min(partition + 1, MAX_KEPT_PARTITIONS)) {
    PARTITIONS.push(new Verdict(5, PARTITIONS.length));
  }
  return new Verdict(5, partition);
}
