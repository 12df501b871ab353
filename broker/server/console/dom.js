// Builds the page. A string always becomes text and never markup, with its control characters spelt out.

/** @typedef {Node | string | false | null | undefined} Child */

const UNPRINTABLE = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
function printable(text) {
  return text.replace(UNPRINTABLE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * @param {string} selector A tag, and then classes, as in `td.number`.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function el(selector, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/** @param {(string | number)[]} parts */
export function path(parts) {
  return parts.map(encodeURIComponent).join("/");
}

/**
 * A link within the console.
 * @param {string} text
 * @param {...(string | number)} parts
 */
export function link(text, ...parts) {
  const anchor = el("a", text);
  anchor.setAttribute("href", `#/${path(parts)}`);
  return anchor;
}

/**
 * @param {string[]} headings One that begins with `#` is over numbers.
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 */
export function table(headings, rows, ifEmpty = "") {
  if (rows.length === 0) return el("p.faint", ifEmpty);
  /** @param {number} column */
  const kind = (column) => (headings[column]?.startsWith("#") ? ".number" : "");
  const head = el("tr", ...headings.map((it, at) => el(`th${kind(at)}`, it.replace(/^#/, ""))));
  const body = el("tbody");
  for (const row of rows) body.append(el("tr", ...row.map((it, at) => el(`td${kind(at)}`, it))));
  return el("div.scroll", el("table", el("thead", head), body));
}

/**
 * @param {number} value
 * @param {number} most
 */
export function bar(value, most) {
  const filled = el("span");
  filled.style.width = `${most > 0 ? (100 * value) / most : 0}%`;
  return el("span.bar", filled);
}

/** @param {number | null | undefined} value */
export function count(value) {
  if (value === null || value === undefined) return "–";
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/** @param {number | undefined} value */
export function perSecond(value) {
  return value === undefined ? "–" : `${count(value)}/s`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${count(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function moment(ms) {
  const date = new Date(ms);
  const isDate = ms >= 0 && !Number.isNaN(date.getTime());
  return el("time", isDate ? date.toISOString().replace("T", " ").replace(/\.\d+Z$/, " UTC") : String(ms));
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number | null | undefined} amount
 */
export function sum(items, amount) {
  return items.reduce((total, item) => total + (amount(item) ?? 0), 0);
}
