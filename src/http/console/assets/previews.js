// A card beside each link to an issue or a pull request, while it has the pointer or the focus.

import { get, problemOf, url } from "./api.js";
import { badge, fill, h, time } from "./dom.js";
import { count, sentence } from "./words.js";

/** Long enough that a pointer on its way elsewhere asks GitHub nothing. */
const DWELL = 250;

/** @param {Visit} visit */
export function offerPreviews({ me, signal }) {
  let current = new AbortController();
  const show = (/** @type {Event} */ { target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    const place = link?.href.startsWith(`${me.github.url}/`) && link.href.slice(me.github.url.length + 1);
    const found = place && /^([\w.-]+\/[\w.-]+)\/(?:issues|pull)\/(\d+)(?:[/?#]|$)/.exec(place);
    if (!link || !found) return;
    current.abort();
    current = new AbortController();
    const until = AbortSignal.any([signal, current.signal]);
    setTimeout(() => until.aborted || preview(link, found[1], found[2], until), DWELL);
  };
  const hide = () => current.abort();
  for (const name of ["pointerover", "focusin"]) addEventListener(name, show, { signal });
  for (const name of ["pointerout", "focusout", "wheel"]) addEventListener(name, hide, { signal });
  addEventListener("keydown", ({ key }) => key === "Escape" && hide(), { signal });
}

/** @param {HTMLAnchorElement} link @param {string} repository @param {string} number @param {AbortSignal} until */
async function preview(link, repository, number, until) {
  const agent = link.closest("[data-agent]")?.getAttribute("data-agent");
  const content = await get(url(`v1/github/repositories/${repository}/issues/${number}`, { agent }), until).then(
    (/** @type {Preview} */ { state, title, author, comments, updatedAt }) => [
      h("strong", title),
      h("div.row.muted", badge(state), author && `${author} · `, `${count(comments, "comment")} ·`, time(updatedAt)),
    ],
    (error) => [h("span", sentence(problemOf(error).detail)), h("span.muted", problemOf(error).hint)],
  );
  if (until.aborted) return;
  const card = h("div.preview", { role: "tooltip", id: "preview" });
  fill(card, h("span.muted", `${repository} #${number}`), content);
  document.body.append(card);
  const { left, top, bottom } = link.getBoundingClientRect();
  const fitsBelow = bottom + card.offsetHeight + 16 < innerHeight;
  card.style.left = `${Math.max(8, Math.min(left, innerWidth - card.offsetWidth - 8))}px`;
  card.style.top = `${fitsBelow ? bottom + 8 : top - card.offsetHeight - 8}px`;
  link.setAttribute("aria-describedby", card.id);
  until.addEventListener("abort", () => {
    card.remove();
    link.removeAttribute("aria-describedby");
  });
}
