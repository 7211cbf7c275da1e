// One session's page: its conversation, and beside it the work that has come of it.

import { coalesced, eventsOf, get, post, problemOf, repeat, request, url } from "./api.js";
import { changesPane } from "./changes.js";
import { composer } from "./composer.js";
import { badge, button, confirmThen, fill, h, keyed, problemBox, whenChanged } from "./dom.js";
import { icon } from "./icons.js";
import { inbox } from "./inbox.js";
import { publishingPane } from "./publishing.js";
import { timeline } from "./timeline.js";
import { waitCard } from "./waits.js";
import { spent, titled } from "./words.js";

const CHANGES_THE_WORK = ["turn.finished", "approval.requested"];

/** @param {Visit} visit @param {string} id */
export function sessionPage(visit, id) {
  const element = h("div.session", h("p.loading", "Loading…"));
  open(visit, id, element).catch((error) => fill(element, h("div.page", problemBox(problemOf(error)))));
  return element;
}

/** @param {Visit} visit @param {string} id @param {HTMLElement} element */
async function open(visit, id, element) {
  const { me, signal, query } = visit;
  const at = Number(query.get("at"));
  const [heading, trouble, waits] = [h("div.grow"), h("div"), h("div.stack")];
  const conversation = timeline(id, signal, waits);
  // The history is read first, so that no event falls between it and the stream, or after the view.
  let cursor = await conversation.open(at);
  /** @type {SessionView} */
  const first = await get(`console/api/sessions/${id}`, signal);
  const { session, may } = first;

  const changedFiles = h("span.count");
  const changes = session.workspace.kind === "checkout" ? changesPane(id, signal, changedFiles) : null;
  if (changes) changes.sync.hidden = !may.write;
  const publishing = publishingPane(visit, () => refresh());
  const input = composer(me, id, conversation, () => refresh());
  const showHeading = whenChanged(heading);
  const showWaits = keyed(waits, ({ wait }) => wait.id, waitCard);

  const show = (/** @type {SessionView} */ view) => {
    document.title = `${titled(view.session.label)} · Hangar`;
    showHeading([view.session.label, view.session.status, view.usage], () => describe(view));
    conversation.showWorking(!at && view.session.status === "running");
    input.show(view);
    publishing.show(view);
  };
  const refresh = coalesced(async () => {
    const view = get(`console/api/sessions/${id}`, signal).then(show);
    await Promise.all([view, get(url("console/api/inbox", { session: id }), signal).then(showWaits)]);
    if (!at) await conversation.catchUp();
  });

  const foot = at
    ? h(
        "div.row.center.muted",
        "This is where your search matched.",
        h("a.button", { href: `#/sessions/${id}` }, "Go to the latest"),
      )
    : may.write
      ? input.element
      : h("p.muted.center", "You can read this session, and cannot write in it.");
  element.dataset.agent = session.agent;
  fill(
    element,
    h("header", heading, menu(id, may.write), changes && tabs(element, changedFiles)),
    h("section.talk", { "aria-label": "Conversation" }, conversation.element, h("div.foot.stack", trouble, foot)),
    changes && h("section.work", { "aria-label": "Changes" }, publishing.element, changes.element),
  );
  show(first);
  conversation.reveal(at);
  if (matchMedia("(pointer: fine)").matches) input.focus();

  // A failure to refresh is a failure of the connection, which the stream reports and retries.
  const refreshQuietly = () => refresh().catch(() => {});
  // A child session's approvals do not come through this session's stream.
  inbox.watch(signal, refreshQuietly);
  if (at) return changes?.refresh();
  repeat(1000, signal, async (whileShown) => {
    try {
      const path = url(`v1/sessions/${id}/events`, { after: cursor });
      const response = await request("GET", path, undefined, { signal: whileShown });
      fill(trouble);
      await refresh();
      changes?.refresh();
      for await (const event of eventsOf(response)) {
        conversation.hear(event);
        if (!event.id) continue;
        cursor = event.id;
        refreshQuietly();
        if (/^(approval|question)\./.test(event.name)) inbox.refresh().catch(() => {});
        if (CHANGES_THE_WORK.includes(event.name)) changes?.refresh();
      }
    } catch (error) {
      const { status, detail } = problemOf(error);
      if (!whileShown.aborted)
        fill(trouble, h("p.notice", { role: "status" }, status === 404 ? detail : "Reconnecting…"));
    }
  });
}

/** @param {SessionView} view */
function describe({ session: { label, status, agent, workspace, parent }, usage }) {
  const facts = [
    workspace.repository && h("span", workspace.repository),
    workspace.branch && h("span.clipped", { title: `From ${workspace.base}` }, icon("branch"), workspace.branch),
    agent !== "main" && h("span", `Agent ${agent}`),
    usage && h("span", spent(usage)),
    parent && h("a", { href: `#/sessions/${parent.sessionId}` }, "Parent session"),
  ];
  return [h("div.title", h("h1", titled(label)), status && badge(status)), h("div.facts.muted", facts)];
}

/** A narrow screen shows one of the two panes. @param {HTMLElement} page @param {HTMLElement} changedFiles */
function tabs(page, changedFiles) {
  const choose = (/** @type {string} */ pane) => {
    page.dataset.pane = pane;
    for (const tab of all) tab.ariaPressed = String(tab.value === pane);
  };
  const all = [
    button("Conversation", () => choose("talk"), { value: "talk" }),
    button(["Changes", changedFiles], () => choose("work"), { value: "work" }),
  ];
  choose("talk");
  return h("div.tabs", all);
}

/** @param {string} id @param {boolean} mayWrite */
function menu(id, mayWrite) {
  const path = `v1/sessions/${id}`;
  const save = async () => {
    const href = URL.createObjectURL(await (await request("GET", `${path}/export?format=markdown`)).blob());
    h("a", { href, download: `${id}.md` }).click();
    URL.revokeObjectURL(href);
  };
  const remove = () => {
    const discard = h("label.choice", h("input", { type: "checkbox", name: "force" }), "Also discard unpublished work");
    const consequence = [h("p", "Its conversation and its private workspace go for good."), discard];
    confirmThen("Delete this session?", consequence, "Delete", async ({ force }) => {
      await request("DELETE", url(path, { force: Boolean(force) }));
      location.hash = "#/sessions";
    });
  };
  const items = h("div.menu", { popover: true, id: "session-menu", onclick: () => items.hidePopover() }, [
    button("Export as Markdown", save),
    mayWrite && button("Compact the conversation", () => post(`${path}/compact`)),
    mayWrite && button("Delete…", remove),
  ]);
  return [h("button.quiet", { popovertarget: items.id, "aria-label": "More" }, icon("more")), items];
}
