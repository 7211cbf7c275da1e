// A conversation's stored events, read from the newest end, with the answer that is being written below them.

import { get, url } from "./api.js";
import { blockOf, fold } from "./blocks.js";
import { button, h, keyed } from "./dom.js";

const PAGE = 80;

/** @param {string} id @param {AbortSignal} signal @param {HTMLElement} waits What waits for a person. */
export function timeline(id, signal, waits) {
  /** @type {Entry[]} */
  let entries = [];
  const [stored, drafts] = [h("div.stack", { role: "log" }), h("div.stack")];
  const working = h("p.loading", { hidden: true }, "Working…");
  const showBlocks = keyed(
    stored,
    (/** @type {Entry[]} */ block) => block.map(({ seq }) => seq).join(),
    (block) => blockOf(id, block),
  );
  const newest = () => entries.at(-1)?.seq ?? 0;

  /** @param {object} range @returns {Promise<Page<Entry>>} */
  const read = (range) => get(url(`console/api/sessions/${id}/history`, { limit: PAGE, ...range }), signal);

  const readEarlier = async (/** @type {number | undefined} */ before) => {
    const { items, next } = await read({ after: before });
    const fromEnd = element.scrollHeight - element.scrollTop;
    entries = [...items.reverse(), ...entries];
    earlier.hidden = !next;
    showBlocks(fold(entries));
    element.scrollTop = element.scrollHeight - fromEnd;
  };
  const earlier = button("Show earlier messages", () => readEarlier(entries[0].seq));
  const content = h("div.stack", earlier, stored, drafts, waits, working);
  const element = h("div.timeline", { tabindex: 0 }, content);

  // The end stays in view until the reader scrolls up from it, or opens something.
  let [isPinned, lastTop] = [true, 0];
  element.addEventListener("scroll", () => {
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    isPinned = isAtEnd || (isPinned && element.scrollTop >= lastTop);
    lastTop = element.scrollTop;
  });
  stored.addEventListener("click", () => {
    isPinned = false;
  });
  const pin = () => isPinned && element.scrollTo(0, element.scrollHeight);
  const resizes = new ResizeObserver(pin);
  for (const box of [element, content]) resizes.observe(box);
  signal.addEventListener("abort", () => resizes.disconnect());

  // A draft stays until the event that replaces it is on the page.
  let draft = drafts.appendChild(h("div.draft"));
  const dropReplacedDrafts = () => {
    for (const old of drafts.querySelectorAll("[data-until]")) {
      if (Number(old.getAttribute("data-until")) <= newest()) old.remove();
    }
  };

  return {
    element,

    /** Loads the newest page, or the one around an event, and returns the cursor that follows it. @param {number} at */
    async open(at) {
      await readEarlier(at ? at + PAGE / 4 : undefined);
      return newest();
    },

    /** @param {number} at */
    reveal(at) {
      const match = stored.querySelector(`[data-seqs~="${at}"]`);
      isPinned = !match;
      match?.classList.add("match");
      match?.setAttribute("open", "");
      match?.scrollIntoView({ block: "center" });
    },

    async catchUp() {
      const pages = [await read({ since: newest() })];
      for (let after = pages[0].next; after; after = pages[pages.length - 1].next) {
        pages.push(await read({ since: newest(), after }));
      }
      entries = entries.concat(pages.flatMap(({ items }) => items).reverse());
      showBlocks(fold(entries));
      dropReplacedDrafts();
    },

    /** @param {{name: string, id: number, data: EventData}} event */
    hear({ name, id, data }) {
      if (name === "message.delta") return draft.append(data.text ?? "");
      if (name !== "turn.finished" && !(name === "message" && data.role === "assistant")) return;
      // The next answer's first words can arrive before this one has been stored.
      const [written, said] = [draft.textContent, data.content ?? draft.textContent];
      const ahead = written.startsWith(said) ? written.slice(said.length) : "";
      draft.textContent = written.slice(0, written.length - ahead.length);
      draft.dataset.until = String(id);
      draft = drafts.appendChild(h("div.draft", ahead));
      dropReplacedDrafts();
    },

    /** @param {boolean} isWorking */
    showWorking(isWorking) {
      working.hidden = !isWorking;
    },

    goToEnd() {
      isPinned = true;
      pin();
    },
  };
}
