// Everything that waits for a person, across sessions.

import { coalesced, get } from "./api.js";
import { empty, h, keyed, page, time } from "./dom.js";
import { waitCard } from "./waits.js";
import { titled } from "./words.js";

const changes = new EventTarget();
/** @type {InboxItem[] | undefined} */
let items;
addEventListener("signed-out", () => {
  items = undefined;
});

export const inbox = {
  refresh: coalesced(async () => {
    const before = JSON.stringify(items);
    items = await get("console/api/inbox");
    if (JSON.stringify(items) !== before) changes.dispatchEvent(new Event("change"));
  }),

  /** Calls back now and at each change. @param {AbortSignal} signal @param {(items: InboxItem[]) => void} show */
  watch(signal, show) {
    const tell = () => items && show(items);
    changes.addEventListener("change", tell, { signal });
    tell();
  },
};

/** @param {Visit} visit */
export function inboxPage({ signal }) {
  const [list, nothing] = [
    h("div.stack.loose"),
    empty("inbox", "Nothing is waiting", "Approvals and questions appear here."),
  ];
  const show = keyed(list, ({ wait }) => wait.id, entry);
  nothing.hidden = true;
  inbox.watch(signal, (items) => {
    show(items);
    nothing.hidden = items.length > 0;
  });
  inbox.refresh().catch(() => {});
  return page("Inbox", "What agents need from a person before they can go on, oldest first.", list, nothing);
}

/** @param {InboxItem} item */
function entry(item) {
  const source = h("a.clipped", { href: `#/sessions/${item.wait.sessionId}` }, titled(item.label));
  return h("div.stack.tight", h("div.source", source, h("span.muted", time(item.wait.createdAt))), waitCard(item));
}
