// How each part of a conversation looks: prompts, answers, tool calls and notes.

import { get, url } from "./api.js";
import { badge, button, externalLink, fill, h, problemBox, time } from "./dom.js";
import { icon } from "./icons.js";
import { linked, prose, rendered } from "./markdown.js";
import { count, revealed, spent, stateOf } from "./words.js";

/** Gathers the events of each tool call, and leaves out those that show nothing. @param {Entry[]} entries */
export function fold(entries) {
  /** @type {Entry[][]} */
  const blocks = [];
  /** @type {Map<string, Entry[]>} */
  const calls = new Map();
  for (const entry of entries) {
    const { kind, role, data, turnId, callId } = entry;
    if (kind.startsWith("tool.") || role === "tool") {
      const key = `${data?.turnId ?? turnId} ${data?.callId ?? callId ?? entry.seq}`;
      const call = kind === "tool.started" ? undefined : calls.get(key);
      if (call) call.push(entry);
      // A publication's report is for the model. People get the publication's own event.
      else if (callId || role !== "tool" || !entry.content?.startsWith("Publication pub_")) {
        calls.set(key, blocks[blocks.push([entry]) - 1]);
      }
    } else if (kind === "message" ? entry.html !== "" : Object.hasOwn(NOTES, kind) && isSettled(data)) {
      blocks.push([entry]);
    }
  }
  return blocks;
}

/** @param {EventData | null} data */
const isSettled = (data) => !["queued", "running", "needs_confirmation"].includes(data?.status ?? "");

/** @type {Record<string, (data: EventData) => Child>} */
const NOTES = {
  "approval.resolved": ({ status = "", tool, response }) => [
    icon("shield"),
    `${stateOf(status)[0]}: ${tool}${response ? ` (${response})` : ""}`,
  ],
  "question.resolved": ({ question, response }) => [icon("chat"), `${question} `, h("strong", response ?? "No answer")],
  compaction: ({ success, tokensRemoved = 0, reason }) =>
    success ? `The conversation was compacted by ${count(tokensRemoved, "token")}.` : `Not compacted: ${reason}`,
  "session.rebound": () => "The model's conversation was rebuilt from the transcript.",
  publication: ({ error, pullRequest, title }) => {
    if (error) return problemBox(error);
    const link = pullRequest && externalLink(pullRequest.url, `#${pullRequest.number} ${title}`);
    return [icon("pull"), link ? ["Published ", link] : "There were no changes to publish."];
  },
  "turn.finished": ({ status = "", usage, error }) => [
    error ? problemBox(error) : status !== "completed" && badge(status),
    usage && usage.inputTokens > 0 && spent(usage),
  ],
};

/** @param {string} session @param {Entry[]} block */
export function blockOf(session, block) {
  const [entry] = block;
  const { kind, role, data } = entry;
  const element =
    role === "user"
      ? promptOf(session, entry)
      : role === "assistant"
        ? h("article.answer", { "aria-label": "Answer" }, textOf(session, entry))
        : role === "tool" || kind.startsWith("tool.")
          ? callOf(session, block)
          : h("div.note", NOTES[kind](data ?? {}));
  element.dataset.seqs = block.map(({ seq }) => seq).join(" ");
  return element;
}

/** @param {string} session @param {Entry} entry */
function promptOf(session, entry) {
  const files = entry.attachments.map(({ name }) => h("span.chip", icon("file"), revealed(name)));
  const bubble = h("div.bubble.stack", textOf(session, entry), files.length > 0 && h("div.row", files));
  return h(
    "article.prompt",
    { "aria-label": "Prompt" },
    bubble,
    h("p.note", entry.sender && `${entry.sender} · `, time(entry.at)),
  );
}

/** A message's text, and a way to the rest of a long one. @param {string} session @param {Entry} entry */
function textOf(session, { seq, role, content, html, clipped }) {
  const plain = (/** @type {string} */ text) => (role === "tool" ? h("pre", text) : h("p.plain", linked(text)));
  const showAll = async () => {
    const { items } = await get(url(`v1/sessions/${session}/transcript`, { after: seq - 1, limit: 1 }));
    fill(element, html === null ? plain(items[0].content) : await rendered(items[0].content));
  };
  const element = h(
    "div.stack",
    html === null ? plain(content ?? "") : prose(html),
    clipped && button("Show all", showAll),
  );
  return element;
}

/** @param {string} session @param {Entry[]} block */
function callOf(session, block) {
  /** @type {EventData} */
  const { tool, arguments: given, outcome } = Object.assign({}, ...block.map(({ data }) => data));
  const result = block.find(({ role }) => role === "tool");
  const state = outcome ?? (result ? "ended" : "running");
  const subject = given ? [given.command, given.pattern, given.path, ...Object.values(given)] : [result?.content];
  const summary = h(
    "summary",
    h("strong", tool ?? "result"),
    h("code.grow", revealed(subject.find((value) => typeof value === "string")?.slice(0, 200) ?? "")),
    state === "succeeded"
      ? h("span.good", icon("check"), h("span.unseen", "Succeeded"))
      : state !== "ended" && badge(state),
  );
  return h(
    "details.call",
    summary,
    h(
      "div.stack",
      given && argumentsOf(given),
      result && h("dl.arguments", h("dt", "result"), h("dd", textOf(session, result))),
    ),
  );
}

/** Every argument of a call, whole. @param {Arguments} given */
export function argumentsOf(given) {
  const shown = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const pairs = Object.entries(given).map(([name, value]) => [
    h("dt", name),
    h("dd", h("pre", revealed(shown(value)))),
  ]);
  return h("dl.arguments", pairs);
}
