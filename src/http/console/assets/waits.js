// The card on which a person decides an approval or answers a question.

import { post } from "./api.js";
import { argumentsOf } from "./blocks.js";
import { button, form, h, time, withCode } from "./dom.js";
import { icon } from "./icons.js";
import { inbox } from "./inbox.js";
import { revealed } from "./words.js";

/** @param {InboxItem} item */
export function waitCard({ wait, maySettle }) {
  const isApproval = wait.kind === "approval";
  const title = isApproval ? h("strong.grow", "Allow ", h("code", wait.tool), "?") : h("strong.grow", wait.question);
  const expiry = wait.expiresAt && h("span.muted", "Expires ", time(wait.expiresAt));
  const controls = isApproval ? decision(wait) : answer(wait);
  return h(
    "section.card.wait.stack",
    { "aria-label": isApproval ? "Approval" : "Question" },
    h("div.row", icon(isApproval ? "shield" : "chat"), title, expiry),
    isApproval && [h("p.muted", withCode(revealed(wait.reason ?? ""))), argumentsOf(wait.arguments)],
    maySettle ? controls : h("p.muted", "Your role cannot settle this. It waits for someone whose role can."),
  );
}

/** @param {string} path @param {object} body */
const settle = (path, body) => post(path, body).finally(inbox.refresh);

/** Enter in the reason's field can only deny. @param {Wait} wait */
function decision({ id }) {
  const decide = (/** @type {string} */ decision, /** @type {string} */ reason = "") =>
    settle(`v1/approvals/${id}/decision`, { decision, reason: reason || undefined });
  const controls = h(
    "div.row",
    button("Allow once", () => decide("allow-once"), { class: "primary" }),
    button("Always allow", () => decide("allow-always")),
    h(
      "div.row.deny",
      h("input.grow", { name: "reason", "aria-label": "Reason to deny", placeholder: "Reason, if you deny" }),
      h("button.danger", "Deny"),
    ),
  );
  return form(({ reason }) => decide("deny", reason), controls);
}

/** @param {Wait} wait */
function answer({ id, choices = [], allowFreeform }) {
  const reply = (/** @type {string} */ answer) => settle(`v1/questions/${id}/answer`, { answer });
  const own = h("input.grow", {
    name: "answer",
    required: true,
    "aria-label": "Your answer",
    placeholder: "Your answer",
  });
  return [
    h("div.row", ...choices.map((choice) => button(choice, () => reply(choice)))),
    allowFreeform && form(({ answer }) => reply(answer), h("div.row", own, h("button.primary", "Answer"))),
  ];
}
