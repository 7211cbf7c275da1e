// Starting a session with its first prompt.

import { creator, get, url } from "./api.js";
import { keepDraft, promptBox } from "./composer.js";
import { complain, field, fill, form, h } from "./dom.js";

/** @param {Visit} visit */
export function newSessionForm({ me, signal }) {
  const box = promptBox(me, "new", "What should the agent do?");
  const create = creator();
  const start = async (/** @type {Record<string, string>} */ { prompt, ...choices }) => {
    const given = Object.entries(choices).map(([name, value]) => [name, value.trim() || undefined]);
    const turn = await box.turn();
    const { id } = await create("v1/sessions", Object.fromEntries(given));
    await create(`v1/sessions/${id}/turns`, turn).catch((error) => {
      keepDraft(id, prompt);
      complain(error);
    });
    box.clear();
    location.hash = `#/sessions/${id}`;
  };

  const repositories = suggested("repository", "Repository (owner/name), optional", async () => {
    /** @type {Page<{fullName: string}> | false} */
    const found = me.may.writeAnywhere && (await get("v1/github/repositories", signal));
    return found ? found.items.map(({ fullName }) => fullName) : [];
  });
  const agents = h("select", { name: "agent" }, ...me.agents.map(({ id }) => h("option", id)));
  const models = suggested("model", "The agent's model", async () => {
    /** @type {Page<Offer> | false} */
    const offers = me.may.read && (await get(url("v1/providers", { agent: agents.value }), signal));
    return offers ? offers.items.flatMap(({ models }) => models.map(({ id }) => id)) : [];
  });
  const options = h(
    "div.fields",
    field("Title", h("input", { name: "title", placeholder: "From the prompt" })),
    field("Agent", agents),
    field("Model", models),
    field("Base branch", h("input", { name: "base", placeholder: "The default branch" })),
  );
  const controls = [
    h("label.grow", h("span.unseen", "Repository"), repositories),
    h("button.primary", "Start session"),
  ];
  return form(start, box.element(controls), h("details", h("summary.muted", "Options"), options));
}

/**
 * An input whose suggestions are fetched at its first focus. It works without them.
 * @param {string} name @param {string} placeholder @param {() => Promise<string[]>} load
 */
function suggested(name, placeholder, load) {
  const list = h("datalist", { id: `${name}-choices` });
  const input = h("input", { name, placeholder, list: list.id, autocomplete: "off", autocapitalize: "none" });
  const suggest = async () => fill(list, ...(await load().catch(() => [])).map((value) => h("option", { value })));
  input.addEventListener("focus", suggest, { once: true });
  return [input, list];
}
