// A checkout's changed files, a page at a time. A file's diff is fetched when it comes into view.

import { coalesced, get, post, problemOf, request, url } from "./api.js";
import { button, empty, fill, h, iconButton, problemBox, toast } from "./dom.js";
import { count, revealed } from "./words.js";

const FILES_AT_ONCE = 30;
const LINES_AT_ONCE = 300;

/** @param {string} id @param {AbortSignal} signal @param {HTMLElement} tally Shows the number of files. */
export function changesPane(id, signal, tally) {
  const path = `v1/sessions/${id}`;
  const [title, failure, files] = [h("h2.grow", "Changes"), h("div"), h("div.stack", h("p.loading", "Loading…"))];
  /** @type {Changes | undefined} */
  let last;

  /** @param {Changes} changes */
  const append = (changes) => {
    last = changes;
    const diffOf = (/** @type {string} */ file) => url(`${path}/diff`, { snapshot: changes.snapshot, path: file });
    files.append(...changes.files.map((file) => fileCard(file, diffOf(file.path), signal)));
    more.hidden = !changes.next;
  };
  const showMore = async () => {
    const from = last;
    const page = await get(
      url(`${path}/changes`, { snapshot: from?.snapshot, after: from?.next, limit: FILES_AT_ONCE }),
      signal,
    );
    if (last === from) append(page);
  };
  const more = button("Show more files", showMore, { hidden: true });

  const refresh = coalesced(async () => {
    try {
      /** @type {Changes} */
      const changes = await get(url(`${path}/changes`, { limit: FILES_AT_ONCE }), signal);
      fill(failure);
      if (changes.snapshot === last?.snapshot) return;
      fill(tally, changes.total > 0 && changes.total.toLocaleString("en"));
      fill(title, changes.total ? `${count(changes.total, "file")} changed` : "Changes");
      fill(files, !changes.total && empty("file", "No changes yet", "What the agent edits appears here."));
      append(changes);
    } catch (error) {
      if (!last) fill(files);
      fill(failure, problemBox(problemOf(error)));
    }
  });
  const sync = button(
    "Fetch base",
    async () => {
      const { advice, fastForwarded } = await post(`${path}/sync`);
      toast(advice ?? (fastForwarded ? "The checkout was fast-forwarded." : "The checkout is up to date."));
      await refresh();
    },
    { class: "quiet" },
  );

  const heading = h("div.row", title, sync, iconButton("refresh", "Refresh the changes", refresh));
  return { element: h("div.stack", heading, failure, files, more), refresh, sync };
}

/** @param {ChangedFile} file @param {string} source @param {AbortSignal} signal */
function fileCard({ path, status }, source, signal) {
  const [tally, body] = [h("span.tally"), h("div.patch.unread")];
  const mark = h(`span.status.${status}`, { title: status }, status.charAt(0).toUpperCase());
  const load = async () => {
    const lines = numbered(await (await request("GET", source, undefined, { signal })).text());
    const total = (/** @type {string} */ kind) => lines.filter((line) => line.kind === kind).length;
    fill(
      tally,
      total("added") > 0 && h("span.good", `+${total("added")}`),
      total("deleted") > 0 && h("span.bad", `−${total("deleted")}`),
    );
    showLines(body, lines);
  };
  const arrival = new IntersectionObserver((sightings) => {
    if (!sightings.some(({ isIntersecting }) => isIntersecting)) return;
    arrival.disconnect();
    load()
      .catch((error) => fill(body, problemBox(problemOf(error))))
      .then(() => body.classList.remove("unread"));
  });
  arrival.observe(body);
  return h("details.card.file", { open: true }, h("summary", mark, h("code.grow", revealed(path)), tally), body);
}

/** @typedef {{kind: string, text: string, number?: number}} Line */

/** A patch's lines. Of its header, only what the file's card does not say is kept. @param {string} patch */
function numbered(patch) {
  /** @type {Line[]} */
  const lines = [];
  let [before, after, isInHunk] = [0, 0, false];
  for (const line of patch.split(/\r?\n/).slice(0, -1)) {
    const [hunk, text] = [/^@@ -(\d+)\S* \+(\d+)/.exec(line), line.slice(1)];
    if (hunk) [before, after, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
    if (line.startsWith("diff --git ")) isInHunk = false;
    if (hunk || line.startsWith("\\") || /^(Binary files|(old|new) mode|new file mode 1(?!00644))/.test(line)) {
      lines.push({ kind: "hunk", text: line });
    } else if (isInHunk && line.startsWith("+")) lines.push({ kind: "added", text, number: after++ });
    else if (isInHunk && line.startsWith("-")) lines.push({ kind: "deleted", text, number: before++ });
    else if (isInHunk) {
      lines.push({ kind: "same", text, number: after++ });
      before++;
    }
  }
  return lines.length ? lines : [{ kind: "hunk", text: "No text to show" }];
}

/** @param {HTMLElement} body @param {Line[]} lines */
function showLines(body, lines) {
  const rows = lines.splice(0, LINES_AT_ONCE);
  body.append(
    ...rows.map(({ kind, text, number }) =>
      h(`div.line.${kind}`, { "data-number": number }, h("span", revealed(text))),
    ),
  );
  if (!lines.length) return;
  const more = button(`Show more of ${count(lines.length, "line")}`, () => {
    more.remove();
    showLines(body, lines);
  });
  body.append(more);
}
