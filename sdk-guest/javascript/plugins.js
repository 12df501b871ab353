// The five kinds of plugin, and how one gets its config.

/** @import { Kind, Log, Partitions, Rank, Record, Rejection } from "./values.js" */

/**
 * What any plugin may have.
 * @template C
 * @typedef {object} Common
 * @property {C} [config] Its config keys with their defaults. The stage's values replace them.
 * @property {("key" | "value" | "headers")[]} [fields] The parts of a record that it reads. The
 *   others are null, and fewer are faster. The default is all.
 * @property {() => void} [prepare] Runs once, after the config is read. A throw refuses the config.
 */

/**
 * @template C, Methods
 * @typedef {Common<C> & Methods & ThisType<{config: C}>} Definition
 */

/**
 * @template C, Methods
 * @typedef {Common<C> & Methods & {kind: Kind}} Plugin
 */

/** @typedef {{place(record: Record, partitions: Partitions): number}} Partitioner */
/** @typedef {{id(record: Record): string | Uint8Array | null}} Dedup */
/**
 * @typedef {object} DeadLetter
 * @property {(record: Record) => "accept" | "drop"} check
 * @property {(record: Record, rejection: Rejection, topics: string[]) => number} [route]
 */
/** @typedef {{start(log: Log): number}} Retention */
/** @typedef {{standing(record: Record): "keep" | "drop" | Rank}} Compaction */

/**
 * `place` gives a partition below `partitions.count`.
 * @template C
 * @param {Definition<C, Partitioner>} definition
 * @returns {Plugin<C, Partitioner>}
 */
export const partitioner = (definition) => ({ ...definition, kind: "partitioner" });

/**
 * `id` gives 1 to 256 bytes, or null to store the record unchecked.
 * @template C
 * @param {Definition<C, Dedup>} definition
 * @returns {Plugin<C, Dedup>}
 */
export const dedup = (definition) => ({ ...definition, kind: "dedup" });

/**
 * `check` validates a record. `route` gives the index of a dead letter's topic, for every stage.
 * @template C
 * @param {Definition<C, DeadLetter>} definition
 * @returns {Plugin<C, DeadLetter>}
 */
export const deadLetter = (definition) => ({ ...definition, kind: "dead-letter" });

/**
 * `start` gives the first offset to keep, from `log.startOffset` to `log.endOffset` inclusive.
 * @template C
 * @param {Definition<C, Retention>} definition
 * @returns {Plugin<C, Retention>}
 */
export const retention = (definition) => ({ ...definition, kind: "retention" });

/**
 * `standing` says whether a record outlives compaction.
 * @template C
 * @param {Definition<C, Compaction>} definition
 * @returns {Plugin<C, Compaction>}
 */
export const compaction = (definition) => ({ ...definition, kind: "compaction" });

/** @type {(value: unknown) => string} */
const typeOf = (value) => (Array.isArray(value) ? "array" : typeof value);

/**
 * A copy of a plugin with its config, made as the broker does. It throws the refusal.
 * @template {Common<object>} P
 * @param {P} plugin
 * @param {string} json
 * @returns {P}
 */
export function configure(plugin, json) {
  const stray = plugin.fields?.find((it) => !["key", "value", "headers"].includes(it));
  if (stray !== undefined)
    throw new Error(`\`fields\` has "${stray}", which is no part of a record`);
  const defaults = new Map(Object.entries(plugin.config ?? {}));
  const given = JSON.parse(json);
  for (const [key, value] of Object.entries(given)) {
    if (!defaults.has(key)) throw new Error(`unknown key \`${key}\``);
    const fallback = defaults.get(key) ?? value;
    if (typeOf(value) !== typeOf(fallback)) {
      throw new Error(`\`${key}\` must be of type ${typeOf(fallback)}`);
    }
  }
  const configured = { ...plugin, config: { ...plugin.config, ...given } };
  configured.prepare?.();
  return configured;
}
