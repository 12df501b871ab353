// The record browser: one page of one partition.

import { get } from "./api.js";
import { count, el, link, moment, path, size, table } from "./dom.js";

/**
 * @typedef {{text: string, is_base64: boolean, is_cut: boolean, size_bytes: number}} Data
 * @typedef {{offset: number, timestamp_ms: number, key: Data | null, value: Data | null, headers: {key: Data, value: Data | null}[]}} Stored
 * @typedef {{start_offset: number, end_offset: number, next_offset: number, records: Stored[]}} Page
 */

const LIMIT = 25;

/**
 * @param {string} topic
 * @param {string} partition
 * @param {string | undefined} offset Where to begin, if not near the end.
 */
export async function records(topic, partition, offset) {
  const query = { limit: String(LIMIT), ...(offset && { offset }) };
  /** @type {Page} */
  const page = await get(["topics", topic, "partitions", partition, "records"], query);
  const here = ["topics", topic, "records", partition];
  const first = offset ? Number(offset) : page.end_offset - LIMIT;
  const [chosen, from] = [field(partition), field(offset ?? "")];
  from.placeholder = "latest";
  const form = el(
    "form",
    el("label", "Partition", chosen),
    el("label", "Offset", from),
    el("button", "Show"),
    first > page.start_offset && link("← Earlier", ...here, Math.max(page.start_offset, first - LIMIT)),
    page.next_offset < page.end_offset && link("Later →", ...here, page.next_offset),
    el("span.faint", `The log runs from ${count(page.start_offset)} to ${count(page.end_offset)}.`),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const hash = `#/${path(["topics", topic, "records", chosen.value || "0", from.value])}`;
    if (hash === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
    else location.hash = hash;
  });
  const rows = page.records.map((it) => [
    String(it.offset),
    moment(it.timestamp_ms),
    data(it.key),
    data(it.value),
    el("div", ...it.headers.map(({ key, value }) => el("div", data(key), el("code.faint", ": "), data(value)))),
  ]);
  return [form, table(["#Offset", "Time", "Key", "Value", "Headers"], rows, "There is no record here.")];
}

/** @param {string} value */
function field(value) {
  return Object.assign(document.createElement("input"), { type: "number", min: "0", value });
}

/** @param {Data | null} data */
function data(data) {
  if (!data) return el("span.faint", "null");
  const { text, is_base64, is_cut, size_bytes } = data;
  return el("span", is_base64 && el("span.faint", "base64 "), el("code", text), is_cut && el("span.faint", ` … of ${size(size_bytes)}`));
}
