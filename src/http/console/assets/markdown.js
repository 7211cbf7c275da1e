// The one place where HTML enters the page: Markdown that the server has rendered and sanitised.

import { post } from "./api.js";
import { externalLink, h } from "./dom.js";

const rules = { createHTML: (/** @type {string} */ html) => html };
const policy = globalThis.trustedTypes?.createPolicy("markdown", rules) ?? rules;

/** @param {string} html From the server's renderer, and from nowhere else. */
export function prose(html) {
  const element = h("div.prose");
  element.innerHTML = policy.createHTML(html);
  for (const parent of element.querySelectorAll("p, li, td, strong, em")) {
    if (parent.closest("a")) continue;
    for (const text of [...parent.childNodes]) if (text instanceof Text) text.replaceWith(...linked(text.data));
  }
  return element;
}

/** @param {string} text */
export const rendered = async (text) => prose((await post("console/api/markdown", { text })).html);

/** Plain text, with its web addresses as links. @param {string} text */
export function linked(text) {
  const parts = text.split(/(https?:\/\/[^\s<>"']*[\w/=#])/);
  return parts.map((part, index) => (index % 2 ? externalLink(part, part) : part));
}
