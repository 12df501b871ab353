// The first page: the cluster's health, its nodes and its topics.

import { get, Refusal, total } from "./api.js";
import { count, el, link, perSecond, size, sum, table } from "./dom.js";

/**
 * @import { Rates, Topic } from "./api.js"
 * @typedef {{id: number, address: string | null, rack: string | null, status: string, is_voter: boolean, replicas: number, leaders: number}} Broker
 * @typedef {{controller: number | null, nodes: Broker[], partitions: number, under_replicated_partitions: number, under_minimum_partitions: number, offline_partitions: number, moving_partitions: number}} Cluster
 */

/** @param {Rates} rates */
export async function overview(rates) {
  /** @type {Promise<Cluster>} */
  const cluster = get(["cluster"]);
  // A user who may not see the nodes may still see some topics.
  const health = cluster.then(nodes, (/** @type {unknown} */ error) => {
    if (error instanceof Refusal && error.status === 403) return [el("p.faint", error.message)];
    throw error;
  });
  /** @type {[HTMLElement[], Topic[]]} */
  const [drawn, all] = await Promise.all([health, get(["topics"])]);
  all.sort((one, other) => Number(one.is_internal) - Number(other.is_internal));
  const headings = ["Topic", "Replicas", "#Partitions", "#Received", "#Stored", "#Size", "Pipeline"];
  const rows = all.map((topic) => [
    el("span.name", link(topic.name, "topics", topic.name)),
    condition(topic),
    count(topic.partitions.length),
    perSecond(total(rates.byPartition(topic, "received"))),
    perSecond(total(rates.byPartition(topic, "stored"))),
    size(sum(topic.partitions, (it) => it.log?.size_bytes)),
    el("code", topic.pipeline?.stages.map((it) => it.plugin).join(" → ")),
  ]);
  return [el("h1", "Cluster"), ...drawn, el("h2", "Topics"), table(headings, rows, "There is no topic to show.")];
}

/** @param {Cluster} cluster */
function nodes(cluster) {
  /**
   * @param {string} title
   * @param {string} figure
   */
  const tile = (title, figure, tone = "") => el("div.tile", el("span.faint", title), el(`span.figure.${tone}`, figure));
  /**
   * @param {string} title
   * @param {number} partitions
   * @param {string} tone
   */
  const alarm = (title, partitions, tone) => tile(title, count(partitions), partitions ? tone : "good");
  const tiles = el(
    "div.tiles",
    cluster.controller === null ? tile("Controller", "none", "bad") : tile("Controller", `node ${cluster.controller}`),
    tile("Partitions", count(cluster.partitions)),
    alarm("Under-replicated", cluster.under_replicated_partitions, "warn"),
    alarm("Under minimum", cluster.under_minimum_partitions, "bad"),
    alarm("Offline", cluster.offline_partitions, "bad"),
    tile("Moving", count(cluster.moving_partitions)),
  );
  const rows = cluster.nodes.map((node) => [
    String(node.id),
    el(node.status === "active" ? "span.good" : "span.bad", node.status),
    el("code", node.address),
    node.rack,
    node.is_voter ? "voter" : "broker only",
    count(node.replicas),
    count(node.leaders),
  ]);
  return [tiles, el("h2", "Nodes"), table(["Node", "Status", "Address", "Rack", "Role", "#Replicas", "#Leaders"], rows)];
}

/** @param {Topic} topic */
function condition({ partitions }) {
  const offline = partitions.filter((it) => !it.log).length;
  const short = partitions.filter((it) => it.in_sync.length < it.replicas.length).length;
  if (offline) return el("span.bad", `${offline} offline`);
  return short ? el("span.warn", `${short} not in sync`) : el("span.good", "in sync");
}
