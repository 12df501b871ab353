// The component's entry: it answers plugin.wit with the default export of ../plugin.js.

// This comes first, so that the plugin finds a console while it is being imported.
import { connect, encodable, fault } from "./host.js";
import definition from "../plugin.js";
import { Partitions, Record, Reject, bytes, configure } from "./index.js";

/** @import { Compaction, DeadLetter, Dedup, Partitioner, Retention } from "./plugins.js" */
/** @import { Header, Log, Rejection, Segment } from "./values.js" */
/** @typedef {{tag: string, val?: unknown}} Verdict */
/**
 * @typedef {{tag: "validate" | "identify" | "compact"}
 *   | {tag: "place", val: {count: number, chosen: number}}
 *   | {tag: "route", val: {topics: string[], rejections: Rejection[]}}} Operation
 */
/**
 * @typedef {object} WitRecord
 * @property {Uint8Array | null} key
 * @property {Uint8Array | null} value
 * @property {Header[] | null} headers
 * @property {bigint} timestampMs
 * @property {bigint} offset
 * @property {bigint} seed
 */
/**
 * @typedef {object} WitLog
 * @property {bigint} nowMs
 * @property {bigint} startOffset
 * @property {bigint} endOffset
 * @property {{[Field in keyof Segment]: bigint}[]} segments
 * @property {{name: string, committedOffset: bigint}[]} groups
 */

/** @type {Partitioner & Dedup & DeadLetter & Retention & Compaction} Only its own kind is called. */
let plugin;

/**
 * The bindings would turn anything into some number, in silence.
 * @type {(answer: number) => number}
 */
function u32(answer) {
  if (answer !== answer >>> 0) throw new RangeError(`the answer ${answer} is out of range`);
  return answer;
}

/** @type {(answer: number | bigint) => bigint} */
function i64(answer) {
  // A larger number has been rounded, so that two ranks may tie.
  if (Number.isSafeInteger(answer)) return BigInt(answer);
  if (typeof answer === "bigint" && answer === BigInt.asIntN(64, answer)) return answer;
  throw new RangeError(`the answer ${answer} is neither a safe integer nor a 64-bit bigint`);
}

/** @type {(data: string | Uint8Array) => number[]} */
const octets = (data) => Array.from(bytes(data));

/** @type {(operation: Operation) => (record: Record, index: number) => Verdict} */
function decider(operation) {
  switch (operation.tag) {
    case "place": {
      const partitions = new Partitions(operation.val.count, operation.val.chosen);
      return (record) => ({ tag: "partition", val: u32(plugin.place(record, partitions)) });
    }
    case "identify":
      return (record) => {
        const id = plugin.id(record);
        return id === null ? { tag: "pass" } : { tag: "id", val: octets(id) };
      };
    case "validate":
      return (record) => {
        const decision = plugin.check(record);
        if (decision === "drop") return { tag: "drop" };
        if (decision === "accept") return { tag: "pass" };
        throw new TypeError(`check must give "accept" or "drop", and gave ${decision}`);
      };
    case "route": {
      const { rejections, topics } = operation.val;
      return (record, index) => ({
        tag: "topic",
        val: plugin.route ? u32(plugin.route(record, rejections[index], topics)) : 0,
      });
    }
    case "compact":
      return (record) => {
        const standing = plugin.standing(record);
        if (standing === "keep" || standing === "drop") return { tag: standing };
        const { group = null, rank, keep = 1 } = standing;
        const val = {
          group: group === null ? null : octets(group),
          rank: i64(rank),
          keep: u32(keep),
        };
        return { tag: "rank", val };
      };
  }
}

/** @type {(decide: () => Verdict) => Verdict} */
function verdict(decide) {
  try {
    return decide();
  } catch (error) {
    return error instanceof Reject
      ? { tag: "reject", val: encodable(error.message) }
      : fault(error);
  }
}

/** @type {(record: WitRecord) => Record} */
function readRecord({ key, value, headers, timestampMs, offset, seed }) {
  const numbers = { timestampMs: Number(timestampMs), offset: Number(offset) };
  return new Record({ key, value, headers: headers ?? [], seed, ...numbers });
}

/** @type {(log: WitLog) => Log} */
function readLog({ nowMs, startOffset, endOffset, segments, groups }) {
  return {
    nowMs: Number(nowMs),
    startOffset: Number(startOffset),
    endOffset: Number(endOffset),
    segments: segments.map((segment) => {
      const fields = Object.entries(segment).map(([name, wide]) => [name, Number(wide)]);
      return Object.fromEntries(fields);
    }),
    committed: new Map(groups.map((group) => [group.name, Number(group.committedOffset)])),
  };
}

export const policy = {
  /** @type {() => string} */
  kind: () => definition.kind,

  /** @type {(json: string) => {[field: string]: boolean}} */
  configure(json) {
    connect();
    try {
      plugin = /** @type {never} */ (configure(definition, json));
    } catch (error) {
      // The bindings take a thrown string for the result's error.
      throw encodable(error instanceof Error ? error.message : String(error));
    }
    const fields = definition.fields ?? ["key", "value", "headers"];
    return Object.fromEntries(fields.map((field) => [field, true]));
  },

  /** @type {(operation: Operation, records: WitRecord[]) => Verdict[]} */
  answer(operation, records) {
    const decide = decider(operation);
    return records.map((record, index) => verdict(() => decide(readRecord(record), index)));
  },

  /** @type {(log: WitLog) => Verdict} */
  retain: (log) => verdict(() => ({ tag: "start", val: i64(plugin.start(readLog(log))) })),
};
