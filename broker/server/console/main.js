// Shows the view that the address names, and keeps a live one current.

import { get, Rates } from "./api.js";
import { el, link } from "./dom.js";
import { groups } from "./groups.js";
import { deadLetters, versions } from "./history.js";
import { overview } from "./overview.js";
import { records } from "./records.js";
import { topic } from "./topic.js";

/** @typedef {{head?: Node[], isLive?: boolean, draw: (rates: Rates) => Promise<Node[]>}} View */

const REFRESH_MS = 2000;
const TABS = { "": "Pipeline", records: "Records", "dead-letters": "Dead letters", versions: "Versions" };

/** @param {string} selector */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * @param {string[]} parts
 * @returns {View}
 */
function route([section, name = "", tab = "", partition = "0", offset]) {
  if (section === "groups") return { isLive: true, draw: groups };
  if (section !== "topics") return { isLive: true, draw: overview };
  const tabs = Object.entries(TABS).map(([own, title]) => {
    const anchor = link(title, "topics", name, own);
    if (own === tab) anchor.setAttribute("aria-current", "page");
    return anchor;
  });
  const head = [el("h1", name), el("nav.tabs", ...tabs)];
  if (tab === "records") return { head, draw: () => records(name, partition, offset) };
  if (tab === "dead-letters") return { head, draw: () => deadLetters(name) };
  if (tab === "versions") return { head, draw: () => versions(name) };
  return { head, isLive: true, draw: (rates) => topic(name, rates) };
}

/** @param {unknown} error What has gone wrong, if anything has. The last picture stays, dimmed. */
function report(error) {
  find("#trouble").replaceChildren(el("span", error instanceof Error && error.message));
  find("#trouble").hidden = !error;
  find("main").classList.toggle("stale", Boolean(error));
}

let visits = 0;

async function show() {
  const [visit, rates, body] = [++visits, new Rates(), el("div")];
  const view = route(location.hash.split("/").slice(1).map(decodeURIComponent));
  find("main").replaceChildren(...(view.head ?? []), body);
  do {
    // Drawing again would take away what the user is selecting.
    const isWatched = !document.hidden && getSelection()?.type !== "Range";
    if (isWatched || !body.hasChildNodes()) {
      const drawn = await view.draw(rates).catch((/** @type {unknown} */ error) => ({ error }));
      if (visit !== visits) return;
      if (Array.isArray(drawn)) body.replaceChildren(...drawn);
      report(Array.isArray(drawn) ? null : drawn.error);
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  } while (view.isLive && visit === visits);
}

async function greet() {
  /** @type {{user: string | null, node: number, version: string}} */
  const { user, node, version } = await get(["session"]);
  find("#session").replaceChildren(el("span", user && `${user} · `, `node ${node} · ${version}`));
}

addEventListener("hashchange", () => show().catch(report));
show().catch(report);
greet().catch(report);
