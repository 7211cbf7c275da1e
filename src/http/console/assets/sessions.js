// The list of sessions, and the search through their titles and messages.

import { get, url } from "./api.js";
import { badge, button, empty, fill, h, loaded, page, time } from "./dom.js";
import { icon } from "./icons.js";
import { newSessionForm } from "./new-session.js";
import { titled } from "./words.js";

/** @param {Visit} visit */
export function sessionsPage(visit) {
  const { me, signal, query } = visit;
  const results = h("div");
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search titles and messages" });
  search.value = query.get("q") ?? "";

  const list = async () => {
    const q = search.value.trim();
    if (q) return found(q, signal);
    const all = await paged("console/api/sessions", {}, sessionRow, signal);
    if (!all && me.may.write && location.hash.length <= 2) location.replace("#/start");
    return all ?? empty("chat", "No sessions yet", "Each task that an agent is given appears here.");
  };
  let pause = 0;
  search.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(() => {
      if (signal.aborted) return;
      history.replaceState(null, "", url("#/sessions", { q: search.value }));
      fill(results, loaded(list));
    }, 200);
  });
  fill(results, loaded(list));

  return page("Sessions", "Each is one conversation with an agent, in a workspace of its own.", [
    me.may.write && newSessionForm(visit),
    h("section.stack", h("label.search", icon("search"), search), results),
  ]);
}

/** @param {string} q @param {AbortSignal} signal */
async function found(q, signal) {
  /** @type {Map<string, Promise<SessionView>>} */
  const views = new Map();
  const hitRow = (/** @type {SearchHit} */ { sessionId, seq, excerpt }) => {
    const [title, view] = [h("strong", "…"), views.get(sessionId) ?? get(`console/api/sessions/${sessionId}`, signal)];
    views.set(sessionId, view);
    view.then(({ session }) => fill(title, titled(session.label))).catch(() => fill(title, sessionId));
    return h(
      "a",
      { href: `#/sessions/${sessionId}?at=${seq}` },
      h("div.grow", title, h("p.muted", marked(excerpt, q))),
    );
  };
  const [sessions, messages] = await Promise.all([
    paged("console/api/sessions", { q }, sessionRow, signal),
    paged("v1/search", { q }, hitRow, signal),
  ]);
  if (!sessions && !messages) return empty("search", "Nothing matches", "A message has to contain every word.");
  return [sessions && [h("h2", "Titles"), sessions], messages && [h("h2", "Messages"), messages]];
}

/** @param {string} text @param {string} query */
function marked(text, query) {
  const words = query.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return text.split(new RegExp(`(${words.join("|")})`, "i")).map((part, index) => (index % 2 ? h("mark", part) : part));
}

/**
 * A list that grows a page at a time. Null where it is empty.
 * @template Item
 * @param {string} path @param {object} filter @param {(item: Item) => HTMLElement} row @param {AbortSignal} signal
 */
async function paged(path, filter, row, signal) {
  const rows = h("div.card.rows");
  /** @type {string | null} */
  let after = null;
  const extend = async () => {
    /** @type {Page<Item>} */
    const { items, next } = await get(url(path, { ...filter, after, limit: 25 }), signal);
    const added = items.map(row);
    rows.append(...added);
    if (after) added[0]?.focus();
    after = next;
    more.hidden = !next;
  };
  const more = button("Show more", extend);
  await extend();
  return rows.childElementCount ? h("div.stack", rows, more) : null;
}

/** @param {Session} session */
function sessionRow({ id, label, agent, status, activeAt, workspace, parent }) {
  const facts = [workspace.repository, agent, parent && "started by an agent"].filter(Boolean).join(" · ");
  const words = h("div.grow", h("strong", titled(label)), h("p.muted", `${facts} · `, time(activeAt)));
  return h("a", { href: `#/sessions/${id}` }, words, status && badge(status));
}
