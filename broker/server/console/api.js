// The node's JSON API, as /api/openapi.json describes it, and rates from its counts.

import { path } from "./dom.js";

/**
 * @typedef {Record<"received" | "stored" | "moved" | "duplicates" | "dead_lettered" | "dropped", number>} Fates
 * @typedef {{start_offset: number, end_offset: number, size_bytes: number, undelivered_parcels: number, records: Fates}} Log
 * @typedef {{index: number, leader: number | null, replicas: number[], in_sync: number[], log: Log | null, problems: string[]}} Partition
 * @typedef {Record<"accepted" | "dropped" | "rejected" | "faults" | "seconds" | "fuel", number>} Work
 * @typedef {{stage: string, plugin: string, module: string, config: string, work?: Work}} Stage
 * @typedef {{version: number, stages: Stage[], dead_letter_topics: string[]}} Pipeline
 * @typedef {{name: string, is_internal: boolean, settings: Record<string, string> | null, pipeline: Pipeline | null, partitions: Partition[]}} Topic
 */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @template T
 * @param {(string | number)[]} parts
 * @param {Record<string, string>} query
 * @returns {Promise<T>}
 */
export async function get(parts, query = {}) {
  // The page's own address may hold a user and a password, which `fetch` refuses.
  const base = location.origin + location.pathname.replace(/[^/]*$/, "");
  const url = `${base}api/${path(parts)}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

/** Turns each count into its growth a second, since the last time that it was given. */
export class Rates {
  /** @type {Map<string, [number, number]>} */
  #last = new Map();

  /**
   * There is none at first, nor when the count has started again.
   * @param {string} key
   * @param {number | undefined} total
   * @returns {number | undefined}
   */
  of(key, total) {
    if (total === undefined) return undefined;
    const [now, last] = [performance.now(), this.#last.get(key)];
    this.#last.set(key, [now, total]);
    return last && total >= last[1] ? (1000 * (total - last[1])) / (now - last[0]) : undefined;
  }

  /**
   * One fate's rate in each of a topic's partitions.
   * @param {Topic} topic
   * @param {keyof Fates} fate
   */
  byPartition(topic, fate) {
    return topic.partitions.map((it) => this.of(`${topic.name}/${it.index}/${fate}`, it.log?.records[fate]));
  }
}

/**
 * @param {(number | undefined)[]} rates
 * @returns {number | undefined}
 */
export function total(rates) {
  return rates.reduce((all, rate) => (rate === undefined ? all : (all ?? 0) + rate), undefined);
}
