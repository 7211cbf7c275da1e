// Building elements. A string is always a text node, so nothing that a person or a model wrote can be markup.

import { problemOf } from "./api.js";
import { icon } from "./icons.js";
import { ago, sentence, stateOf } from "./words.js";

/**
 * An element, from a tag with classes such as `p.muted`. An attribute named `on…` is a listener.
 * @template {string} Spec @param {Spec} spec @param {...(Attributes | Child)} parts @returns {ElementOf<Spec>}
 */
export function h(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const part of parts) {
    if (!part || typeof part === "string" || part instanceof Node || Array.isArray(part)) {
      element.append(...nodes(part));
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
      else if ((value ?? false) !== false) element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  return /** @type {ElementOf<Spec>} */ (element);
}

/** @param {Child} child @returns {(Node | string)[]} */
const nodes = (child) => (Array.isArray(child) ? child.flatMap(nodes) : child ? [child] : []);

/** @param {Element} parent @param {...Child} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Keeps a parent's children in step with a list. Those whose key stays are left alone, with their focus and selection.
 * @template Item @param {Element} parent @param {(item: Item) => string} keyOf @param {(item: Item) => Element} build
 */
export function keyed(parent, keyOf, build) {
  /** @type {Map<string, Element>} */
  let shown = new Map();
  return (/** @type {Item[]} */ items) => {
    const wanted = new Map(items.map((item) => [keyOf(item), shown.get(keyOf(item)) ?? build(item)]));
    for (const [key, element] of shown) if (!wanted.has(key)) element.remove();
    let place = parent.firstChild;
    for (const element of wanted.values()) {
      if (element === place) place = place.nextSibling;
      else parent.insertBefore(element, place);
    }
    shown = wanted;
  };
}

/** Refills an element only when the value that it shows has changed. @param {Element} element */
export function whenChanged(element) {
  let last = "";
  return (/** @type {unknown} */ value, /** @type {() => Child} */ build) => {
    const now = JSON.stringify([value]);
    if (now !== last) fill(element, build());
    last = now;
  };
}

/** Hangar's own messages put commands and settings in backticks. @param {string} text */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/** @param {Problem} problem */
export function problemBox({ title, detail, hint }) {
  return h(
    "div.problem",
    { role: "alert" },
    h("strong", title),
    h("p", withCode(sentence(detail))),
    hint && h("p.muted", withCode(hint)),
  );
}

/** @param {Child} content */
export function toast(content) {
  const close = h("button.quiet", { "aria-label": "Dismiss", onclick: () => note.remove() }, icon("close"));
  const note = h("div.toast", { role: "status" }, h("div", content), close);
  document.querySelector(".toast")?.remove();
  document.body.append(note);
  setTimeout(() => note.remove(), 12_000);
}

/** @param {unknown} error */
export const complain = (error) => toast(problemBox(problemOf(error)));

/**
 * Marks a control busy instead of disabling it, which would take the focus away.
 * @param {HTMLElement} control @param {() => unknown} act @param {(error: unknown) => void} fail
 */
async function attempt(control, act, fail) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await act();
  } catch (error) {
    fail(error);
  }
  control.ariaBusy = null;
}

/** @param {Child} label @param {() => unknown} act @param {Attributes} attributes */
export function button(label, act, attributes = {}) {
  const control = h("button", { type: "button", ...attributes, onclick: () => attempt(control, act, complain) }, label);
  return control;
}

/** @param {Parameters<typeof icon>[0]} name @param {string} label @param {() => unknown} act */
export function iconButton(name, label, act) {
  return button(icon(name), act, { class: "quiet", "aria-label": label, title: label });
}

/**
 * A form that shows its own failure, and keeps what was typed.
 * @param {(values: Record<string, string>) => unknown} submit @param {...Child} children
 */
export function form(submit, ...children) {
  const failure = h("div");
  const element = h("form.stack", children, failure);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    const values = [...new FormData(element, event.submitter)].map(([name, value]) => [name, String(value)]);
    const fail = (/** @type {unknown} */ error) => fill(failure, problemBox(problemOf(error)));
    attempt(element, () => submit(Object.fromEntries(values)), fail);
  });
  return element;
}

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label.field", h("span", label), control);

/** An element that fills itself once its content has loaded. @param {() => Promise<Child>} load */
export function loaded(load) {
  const element = h("div.stack", h("p.loading", "Loading…"));
  const fail = (/** @type {unknown} */ error) => fill(element, problemBox(problemOf(error)));
  load().then((content) => fill(element, content), fail);
  return element;
}

/** @param {string} title @param {(close: () => void) => Child} build */
export function dialog(title, build) {
  const close = () => element.close();
  const element = h("dialog.stack", { "aria-label": title, onclose: () => element.remove() });
  fill(element, h("h2", title), build(close), h("div.corner", iconButton("close", "Close", close)));
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {string} question @param {Child} consequence @param {string} verb @param {Parameters<typeof form>[0]} act */
export function confirmThen(question, consequence, verb, act) {
  dialog(question, (close) => {
    const choices = h("div.row.end", button("Cancel", close), h("button.primary", verb));
    return form((values) => Promise.resolve(act(values)).then(close), consequence, choices);
  });
}

/** @param {string} state */
export function badge(state) {
  const [label, tone] = stateOf(state);
  return h(`span.badge.${tone}`, label);
}

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: new Date(at).toLocaleString() }, ago(at));

/** @param {string | undefined} href @param {...Child} label */
export function externalLink(href, ...label) {
  return h("a", { href: /^https?:\/\//.test(href ?? "") && href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** @param {string} title @param {string} purpose @param {...Child} content */
export function page(title, purpose, ...content) {
  document.title = `${title} · Hangar`;
  return h("div.page", h("header", h("h1", title), h("p.muted", purpose)), content);
}

/** @param {Parameters<typeof icon>[0]} name @param {string} title @param {Child} advice */
export const empty = (name, title, advice) => h("div.empty", icon(name), h("strong", title), h("p.muted", advice));

/** Copies an element's text. Plain HTTP has no clipboard API, except on loopback. @param {HTMLElement} source */
export function copyButton(source) {
  const control = button([icon("copy"), "Copy"], async () => {
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(source.textContent);
    } else {
      getSelection()?.selectAllChildren(source);
      document.execCommand("copy");
    }
    fill(control, icon("check"), "Copied");
  });
  return control;
}
