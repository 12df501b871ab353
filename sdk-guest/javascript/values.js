// What a plugin is asked, and what it answers.

import { equal } from "./bytes.js";

/** @typedef {"partitioner" | "dedup" | "dead-letter" | "retention" | "compaction"} Kind */

/** @typedef {{key: Uint8Array, value: Uint8Array | null}} Header */

/**
 * Why a record became a dead letter.
 * @typedef {{stage: Kind, reason: string}} Rejection
 */

/**
 * Event times are those of its records, and append times the broker's.
 * @typedef {object} Segment
 * @property {number} firstOffset
 * @property {number} lastOffset
 * @property {number} sizeBytes
 * @property {number} minEventMs
 * @property {number} maxEventMs
 * @property {number} firstAppendMs
 * @property {number} lastAppendMs
 */

/**
 * A partition, as a retention plugin sees it.
 * @typedef {object} Log
 * @property {number} nowMs
 * @property {number} startOffset The present log start.
 * @property {number} endOffset The highest log start that is allowed.
 * @property {Segment[]} segments The oldest is first.
 * @property {Map<string, number>} committed The next offset that each consumer group will read.
 */

/**
 * The `keep` highest ranks of a group stay: by default one, of the record's key.
 * @typedef {{group?: string | Uint8Array | null, rank: number | bigint, keep?: number}} Rank
 */

/** Thrown, it makes the record a dead letter. In retention and compaction it keeps the data. */
export class Reject extends Error {}

/** A Kafka record. Null differs from empty. */
export class Record {
  /** @param {Partial<Omit<Record, "header">>} parts */
  constructor(parts = {}) {
    /** @type {Uint8Array | null} */
    this.key = parts.key ?? null;
    /** @type {Uint8Array | null} Null in a tombstone. */
    this.value = parts.value ?? null;
    /** @type {Header[]} */
    this.headers = parts.headers ?? [];
    /** @type {number} */
    this.timestampMs = parts.timestampMs ?? 0;
    /** @type {number} It is -1 on the produce path. */
    this.offset = parts.offset ?? -1;
    /** @type {bigint} Stands in for randomness. Under dedup, copies of a record share it. */
    this.seed = parts.seed ?? BigInt(0);
  }

  /**
   * The value of the last header with this name.
   * @param {string | Uint8Array} name
   * @returns {Uint8Array | null}
   */
  header(name) {
    return this.headers.findLast((header) => equal(header.key, name))?.value ?? null;
  }
}

/** What a partitioner knows of the topic. */
export class Partitions {
  /**
   * @param {number} count
   * @param {number} chosen The one that the client sent the record to.
   */
  constructor(count, chosen = 0) {
    this.count = count;
    this.chosen = chosen;
  }

  /**
   * An even spread for records that have nothing to hash.
   * @param {Record} record
   * @returns {number}
   */
  bySeed(record) {
    return Number(record.seed % BigInt(this.count));
  }
}
