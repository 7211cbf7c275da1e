// Writing to an agent: prompts with attachments, side questions, the queue, and stopping a turn.

import { creator, eventsOf, Failure, post, problemOf, request } from "./api.js";
import { button, fill, form, h, iconButton, keyed, problemBox } from "./dom.js";
import { icon } from "./icons.js";
import { rendered } from "./markdown.js";
import { count } from "./words.js";

/** What was typed outlasts a reload, and a sign-in that expires. @param {string} place @param {string} text */
export const keepDraft = (place, text) => sessionStorage.setItem(`hangar.draft.${place}`, text);

/** A prompt and its files, for use inside a form. @param {Me} me @param {string} place @param {string} placeholder */
export function promptBox(me, place, placeholder) {
  const text = h("textarea", { name: "prompt", "aria-label": "Prompt", required: true, rows: 2, placeholder });
  text.value = sessionStorage.getItem(`hangar.draft.${place}`) ?? "";
  text.addEventListener("input", () => keepDraft(place, text.value));
  text.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift+Enter, so its Enter makes a new line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    text.form?.requestSubmit();
  });

  /** @type {File[]} */
  let files = [];
  const chips = h("div.row");
  const setFiles = (/** @type {File[]} */ chosen) => {
    files = chosen;
    const remove = (/** @type {File} */ file) => setFiles(files.filter((other) => other !== file));
    fill(
      chips,
      ...files.map((file) =>
        h(
          "span.chip",
          file.name,
          iconButton("close", `Remove ${file.name}`, () => remove(file)),
        ),
      ),
    );
  };
  const attach = (/** @type {Event} */ event, /** @type {FileList | null | undefined} */ added) => {
    if (!added?.length) return;
    event.preventDefault();
    setFiles([...files, ...added]);
  };
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.addEventListener("change", (event) => {
    attach(event, picker.files);
    picker.value = "";
  });
  text.addEventListener("paste", (event) => attach(event, event.clipboardData?.files));
  text.addEventListener("drop", (event) => attach(event, event.dataTransfer?.files));

  return {
    text,
    /** @param {Child} controls */
    element: (controls) =>
      h(
        "div.composer",
        chips,
        text,
        h(
          "div.row",
          picker,
          iconButton("clip", "Attach files", () => picker.click()),
          controls,
        ),
      ),
    async turn() {
      if (files.reduce((sum, { size }) => sum + size, 0) > me.attachmentBytes) {
        throw new Failure({
          title: "The files are too large",
          detail: `the limit is ${count(me.attachmentBytes, "byte")}`,
        });
      }
      return { prompt: text.value, attachments: await Promise.all(files.map(encoded)) };
    },
    clear() {
      text.value = "";
      keepDraft(place, "");
      setFiles([]);
    },
  };
}

/** @param {File} file */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",").at(-1) });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {Me} me @param {string} id @param {{goToEnd(): void}} conversation @param {() => Promise<void>} refresh */
export function composer(me, id, conversation, refresh) {
  const [path, create] = [`v1/sessions/${id}`, creator()];
  const box = promptBox(me, id, "Reply, or give the next task");
  const [queue, asides] = [h("div.stack"), h("div.asides.stack")];
  const showQueue = keyed(
    queue,
    (/** @type {SessionView["queued"][0]} */ turn) => turn.id,
    (turn) => {
      const cancel = iconButton("close", "Cancel this prompt", () => post(`${path}/turns/${turn.id}/cancel`));
      return h("div.queued", h("span.muted", "Queued"), h("span.grow", turn.prompt), cancel);
    },
  );

  const modes = { followup: "Queue", steer: "Steer", interrupt: "Interrupt" };
  const options = Object.entries(modes).map(([value, label]) => h("option", { value }, label));
  const mode = h("select", { "aria-label": "While a turn runs" }, options);
  const stop = button(icon("stop"), () => post(`${path}/abort`), { "aria-label": "Stop", title: "Stop this turn" });
  const aside = h(
    "button.quiet",
    { name: "aside", value: "yes", title: "Answered at once, and kept out of the conversation" },
    "Ask aside",
  );

  const send = async (/** @type {Record<string, string>} */ { prompt, aside }) => {
    if (aside || prompt.startsWith("/btw ")) {
      asides.append(sideQuestion(path, prompt.replace(/^\/btw /, "")));
      box.text.value = "";
      return keepDraft(id, "");
    }
    await create(`${path}/turns`, { ...(await box.turn()), mode: mode.hidden ? undefined : mode.value });
    // Whatever has been typed in the meantime is the next prompt.
    const next = box.text.value.startsWith(prompt) ? box.text.value.slice(prompt.length) : box.text.value;
    box.clear();
    box.text.value = next;
    conversation.goToEnd();
    refresh().catch(() => {});
  };
  const controls = [aside, h("span.grow"), mode, stop, h("button.primary", { "aria-label": "Send" }, icon("send"))];

  return {
    element: h("div.stack", asides, queue, form(send, box.element(controls))),
    focus: () => box.text.focus(),
    /** @param {SessionView} view */
    show({ session, queued }) {
      mode.hidden = stop.hidden = !["queued", "running", "waiting"].includes(session.status ?? "");
      showQueue(queued);
    },
  };
}

/** @param {string} path @param {string} question */
function sideQuestion(path, question) {
  const dismissed = new AbortController();
  const answer = h("div.draft", { "aria-live": "polite" });
  const dismiss = iconButton("close", "Dismiss", () => {
    dismissed.abort();
    card.remove();
  });
  const card = h(
    "div.card.aside",
    h("div.row", h("span.badge.plain", "Aside"), h("strong.grow", question), dismiss),
    answer,
  );
  const listen = async () => {
    const init = { signal: dismissed.signal, headers: { accept: "text/event-stream" } };
    for await (const { name, data } of eventsOf(await request("POST", `${path}/btw`, { question }, init))) {
      if (name === "error") throw new Failure(/** @type {Problem} */ (/** @type {unknown} */ (data)));
      if (name === "answer") answer.replaceWith(await rendered(data.text ?? ""));
      else answer.append(data.text ?? "");
    }
  };
  listen().catch((error) => answer.append(problemBox(problemOf(error))));
  return card;
}
