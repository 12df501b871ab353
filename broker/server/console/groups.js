// The consumer groups: who is in each, and how far behind it is.

import { get } from "./api.js";
import { bar, count, el, link, perSecond, sum, table } from "./dom.js";

/**
 * @import { Rates } from "./api.js"
 * @typedef {{topic: string, partition: number, committed_offset: number, lag: number | null}} Position
 * @typedef {{name: string, state: string, members: {client_id: string, host: string}[], positions: Position[]}} Group
 */

/** @param {Rates} rates */
export async function groups(rates) {
  /** @type {{groups: Group[], silent_nodes: number[]}} */
  const { groups, silent_nodes } = await get(["groups"]);
  /** @param {Group} group */
  const lag = (group) => sum(group.positions, (it) => it.lag);
  groups.sort((one, other) => lag(other) - lag(one));
  const sections = groups.map((group) => {
    const most = group.positions.reduce((most, it) => Math.max(most, it.lag ?? 0), 0);
    const rows = group.positions.map((it) => [
      link(it.topic, "topics", it.topic),
      String(it.partition),
      count(it.committed_offset),
      perSecond(rates.of(`${it.topic}/${it.partition}/${group.name}`, it.committed_offset)),
      count(it.lag),
      bar(it.lag ?? 0, most),
    ]);
    const members = group.members.map((it) => `${it.client_id} from ${it.host}`).join(", ");
    return el(
      "section",
      el("h2", group.name),
      el("p.faint.name", `${group.state}, with a lag of ${count(lag(group))}. `, members && `Members: ${members}.`),
      table(["Topic", "#Partition", "#Committed", "#Progress", "#Lag", ""], rows, "It has committed no offset."),
    );
  });
  const silence = silent_nodes.length > 0 && `The groups of node ${silent_nodes.join(" and ")} are missing just now.`;
  return [el("h1", "Groups"), el("p.warn", silence), el("div", ...sections), el("p.faint", !groups.length && "There is no group to show.")];
}
