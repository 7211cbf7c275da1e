// The supervision tree, live, with the last minute of each actor as small plots.

import { get, problemOf, repeat } from "./api.js";
import { badge, fill, h, keyed, page, problemBox, whenChanged } from "./dom.js";
import { svg } from "./icons.js";
import { ago, count, short } from "./words.js";

const SAMPLES = 60;
const MOST_CHILDREN = 50;

/** @typedef {{actor: Actor, depth: number}} Placed */

/** @param {Visit} visit */
export function actorsPage({ signal }) {
  const [body, failure] = [h("tbody"), h("div")];
  /** @type {WeakMap<Element, (actor: Actor) => void>} */
  const updates = new WeakMap();
  const show = keyed(
    body,
    (/** @type {Placed} */ { actor }) => String(actor.id),
    (placed) => {
      const { element, update } = row(placed);
      updates.set(element, update);
      return element;
    },
  );
  const showFailure = whenChanged(failure);
  repeat(1000, signal, async () => {
    try {
      const tree = flatten(await get("v1/actors", signal), 0);
      show(tree);
      for (const [index, { actor }] of tree.entries()) updates.get(body.children[index])?.(actor);
      showFailure(null, () => null);
    } catch (error) {
      showFailure(problemOf(error), () => problemBox(problemOf(error)));
    }
  });
  const head = h("tr", ...["Actor", "State", "Mailbox", "Messages/s", "Restarts"].map((name) => h("th", name)));
  return page("System", "The supervision tree, sampled each second. A plot spans up to a minute.", [
    failure,
    h("div.card.flush", h("table.actors", h("thead", head), body)),
  ]);
}

/** Of very many children, those in trouble are the ones shown. @param {Actor} actor @param {number} depth @returns {Placed[]} */
function flatten(actor, depth) {
  const trouble = (/** @type {Actor} */ child) => child.restarts + child.mailboxDepth;
  const { children } = actor;
  const shown = children.length > MOST_CHILDREN ? children.toSorted((a, b) => trouble(b) - trouble(a)) : children;
  return [{ actor, depth }, ...shown.slice(0, MOST_CHILDREN).flatMap((child) => flatten(child, depth + 1))];
}

/** @param {Placed} placed */
function row({ actor: first, depth }) {
  const label = first.name === "Session" ? h("a", { href: `#/sessions/${first.label}` }, first.label) : first.label;
  const [notes, state] = [h("div"), h("td")];
  const name = h("th", { scope: "row" }, h("strong", first.name), h("div.muted.clipped", label), notes);
  name.style.setProperty("--depth", String(depth));
  const [mailbox, rate, restarts] = [plot("Mailbox", "warn"), plot("Messages/s", "busy"), plot("Restarts", "bad")];
  let last = { messages: first.messages, at: performance.now() - 1000 };

  const update = (/** @type {Actor} */ actor) => {
    const now = { messages: actor.messages, at: performance.now() };
    rate.add(((now.messages - last.messages) * 1000) / (now.at - last.at));
    last = now;
    mailbox.add(actor.mailboxDepth);
    restarts.add(actor.restarts);
    const { lastFailure, children } = actor;
    fill(state, badge(actor.state === "running" ? "healthy" : actor.state));
    fill(
      notes,
      children.length > MOST_CHILDREN && h("p.muted", `Showing ${MOST_CHILDREN} of ${count(children.length, "actor")}`),
      lastFailure && h("p.bad", `Failed ${ago(lastFailure.at)}: ${lastFailure.message}`),
    );
  };
  return { element: h("tr", name, state, mailbox.cell, rate.cell, restarts.cell), update };
}

/** @param {string} name @param {Tone} tone */
function plot(name, tone) {
  /** @type {number[]} */
  let values = [];
  const [line, latest] = [svg("polyline", {}), h("span")];
  const picture = svg("svg", { viewBox: "0 -2 100 24", preserveAspectRatio: "none", "aria-hidden": "true" }, line);
  const add = (/** @type {number} */ value) => {
    values = [...(values.length ? values : [value]), value].slice(-SAMPLES);
    const highest = Math.max(...values);
    const points = values.map((value, index) => [
      (100 * index) / (values.length - 1),
      20 - (20 * value) / Math.max(highest, 1),
    ]);
    line.setAttribute("points", points.join(" "));
    picture.setAttribute("class", highest ? tone : "idle");
    latest.textContent = short(value);
  };
  return { cell: h("td", { "data-name": name }, h("div.plot", picture, latest)), add };
}
