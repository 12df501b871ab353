// A topic's pipeline, drawn as stages with live rates, and its load by partition.

import { get, total } from "./api.js";
import { bar, count, el, link, perSecond, size, sum, table } from "./dom.js";

/**
 * @import { Fates, Partition, Rates, Stage, Topic, Work } from "./api.js"
 * @typedef {[string, string, string?]} Line A label, a figure and its tone.
 */

const CLEANERS = ["retention", "compaction"];

/**
 * @param {string} name
 * @param {Rates} rates
 */
export async function topic(name, rates) {
  /** @type {Topic} */
  const found = await get(["topics", name]);
  const [received, stored] = [rates.byPartition(found, "received"), rates.byPartition(found, "stored")];
  /** @type {(label: string, fate: keyof Fates) => Line} */
  const fate = (label, fate) => [label, perSecond(total(rates.byPartition(found, fate)))];
  /** @type {Record<string, Line[]>} */
  const effects = { dedup: [fate("Duplicates", "duplicates")], partitioner: [fate("Moved", "moved")] };
  const stages = (found.pipeline?.stages ?? []).map((it) => ({
    isCleaner: CLEANERS.includes(it.stage),
    card: stage(it, rates, effects[it.stage] ?? []),
  }));
  const flow = el(
    "ol.flow",
    end("Received", total(received)),
    ...stages.filter((it) => !it.isCleaner).map((it) => it.card),
    end("Stored", total(stored)),
    ...stages.filter((it) => it.isCleaner).map((it) => it.card),
  );
  const settings = Object.entries(found.settings ?? {}).map(([key, value]) => [el("code", key), el("code", value)]);
  return [
    flow,
    caption(found, fate("Dead letters", "dead_lettered")[1]),
    el("h2", "Partitions"),
    partitions(found, received, stored),
    ...(settings.length ? [el("h2", "Settings"), table(["Name", "Value"], settings)] : []),
  ];
}

/**
 * @param {string} title
 * @param {number | undefined} rate
 */
function end(title, rate) {
  return el("li.stage.end", el("h3", title), el("span.figure", perSecond(rate)));
}

/**
 * @param {Stage} stage
 * @param {Rates} rates
 * @param {Line[]} effects
 */
function stage({ stage, plugin, config, work }, rates, effects) {
  /** @param {keyof Work} what */
  const rate = (what) => rates.of(`${stage}/${what}`, work?.[what]);
  const [dropped, rejected, faults, seconds] = [rate("dropped"), rate("rejected"), rate("faults"), rate("seconds")];
  const judged = total([rate("accepted"), dropped, rejected, faults]);
  /** @type {Line[]} */
  const lines = [
    ...effects,
    ["Rejected", perSecond(rejected), rejected ? "warn" : ""],
    ...(work?.dropped ? [/** @type {Line} */ (["Dropped", perSecond(dropped)])] : []),
    ["Faults", perSecond(faults), faults ? "bad" : ""],
    ["Time each", judged && seconds ? `${count((1e6 * seconds) / judged)} µs` : "–"],
  ];
  const card = el(
    faults ? "li.stage.failing" : "li.stage",
    el("h3", stage),
    el("span.figure", perSecond(judged)),
    el("code", plugin),
    el("dl", ...lines.flatMap(([label, figure, tone = ""]) => [el("dt", label), el(`dd.${tone}`, figure)])),
  );
  card.title = config;
  return card;
}

/**
 * @param {Topic} topic
 * @param {string} deadLetterRate
 */
function caption({ pipeline, settings, partitions }, deadLetterRate) {
  if (!settings) return el("p.faint", "To see its settings and its pipeline takes the right to DescribeConfigs.");
  if (!pipeline) return el("p.faint", "It has no pipeline.");
  const sinks = pipeline.dead_letter_topics.flatMap((name, at) => [at > 0 && ", ", link(name, "topics", name)]);
  const waiting = count(sum(partitions, (it) => it.log?.undelivered_parcels));
  const letters = [` Dead letters go to `, ...sinks, ` at ${deadLetterRate}. Batches in the outbox: ${waiting}.`];
  return el("p.faint", `Version ${pipeline.version}.`, ...(sinks.length ? letters : []));
}

/**
 * @param {Topic} topic
 * @param {(number | undefined)[]} received
 * @param {(number | undefined)[]} stored
 */
function partitions({ name, partitions }, received, stored) {
  const most = Math.max(0, ...stored.map((rate) => rate ?? 0));
  const rows = partitions.map((it, at) => [
    link(String(it.index), "topics", name, "records", it.index),
    it.leader === null ? el("span.bad", "none") : `node ${it.leader}`,
    el("div", replicas(it), ...it.problems.map((problem) => el("div.bad.name", problem))),
    perSecond(received[at]),
    perSecond(stored[at]),
    bar(stored[at] ?? 0, most),
    count(it.log?.end_offset),
    it.log && size(it.log.size_bytes),
  ]);
  return table(["Partition", "Leader", "Replicas", "#Received", "#Stored", "Load", "#End offset", "#Size"], rows);
}

/** @param {Partition} partition */
function replicas({ replicas, in_sync }) {
  /** @param {number} id */
  const chip = (id) => (in_sync.includes(id) ? el("span.replica.good", `${id}`) : el("span.replica.bad", `${id} out of sync`));
  return el("div", ...replicas.map(chip));
}
