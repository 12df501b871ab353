// What has happened to a topic: its dead letters by reason, and its pipeline's versions.

import { get } from "./api.js";
import { bar, count, el, link, moment, table } from "./dom.js";

/**
 * @import { Stage } from "./api.js"
 * @typedef {{reason: string, stage: string, waiting: number, redriven: number, latest: {at_ms: number, topic: string, partition: number, offset: number}}} Reason
 * @typedef {{version: number, at_ms: number, by: string, cause: string, back_to: number | null, stages: Stage[]}} Version
 */

/** @param {string} topic */
export async function deadLetters(topic) {
  /** @type {{reasons: Reason[], is_partial: boolean}} */
  const { reasons, is_partial } = await get(["topics", topic, "dead-letters"]);
  const rows = reasons.map(({ reason, stage, waiting, redriven, latest }) => [
    el("code", reason),
    el("span.name", stage),
    count(waiting),
    bar(waiting, reasons[0]?.waiting ?? 0),
    count(redriven),
    moment(latest.at_ms),
    link("Show", "topics", latest.topic, "records", latest.partition, latest.offset),
  ]);
  const headings = ["Reason", "Stage", "#Waiting", "", "#Redriven", "Latest", ""];
  const caveat = is_partial && "Only the latest are counted here, and `weirlog dlq summary` counts all.";
  return [table(headings, rows, "There are no dead letters."), el("p.faint", caveat)];
}

/** @param {string} topic */
export async function versions(topic) {
  /** @type {Version[]} */
  const all = await get(["topics", topic, "versions"]);
  const rows = all.map(({ version, at_ms, by, cause, back_to, stages }, at) => {
    /** @param {Stage} stage */
    const line = ({ stage, plugin, module, config }) =>
      el("div", el("code", `${stage}: ${plugin} `), el("code.faint", `${module.slice(0, 12)} ${config}`));
    return [
      el("span", at === 0 && el("span.good", "active "), String(version)),
      moment(at_ms),
      el("span.name", by),
      back_to === null ? cause : `${cause} to ${back_to}`,
      stages.length ? el("div", ...stages.map(line)) : el("span.faint", "none"),
    ];
  });
  return [table(["#Version", "When", "By", "How", "Stages"], rows, "It has never had a pipeline.")];
}
