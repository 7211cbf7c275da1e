// The dialog that connects a GitHub account, by device code or with a token.

import { get, post, problemOf } from "./api.js";
import { button, copyButton, dialog, externalLink, field, fill, form, h, problemBox } from "./dom.js";
import { stateOf } from "./words.js";

const CONNECTIONS = "v1/github/connections";

/** @param {Me} me @param {string} title @param {ConnectionTarget} target @param {() => Promise<void>} refresh */
export function connect(me, title, target, refresh) {
  const closed = new AbortController();
  const device = h("div.stack");
  /** @type {SignIn | undefined} */
  let signIn;
  // A code that is no longer on the screen must not go on working.
  const cancel = () => signIn?.status === "pending" && post(`${CONNECTIONS}/${signIn.id}/cancel`).catch(() => {});

  const byDevice = async () => {
    fill(device, h("p.loading", "Asking GitHub for a code…"));
    try {
      signIn = /** @type {SignIn} */ (await post(CONNECTIONS, target));
      if (closed.signal.aborted) return cancel();
      fill(device, instructions(signIn));
      device.querySelector("button")?.focus();
      while (signIn?.status === "pending") signIn = await get(`${CONNECTIONS}/${signIn.id}?wait=true`, closed.signal);
      if (signIn?.status === "connected") return element.close();
      const ending = { title: stateOf(signIn?.status ?? "failed")[0], detail: "the sign-in did not finish" };
      fill(device, problemBox(signIn?.error ?? ending), button("Try again", byDevice));
    } catch (error) {
      fill(device, problemBox(problemOf(error)), button("Try again", byDevice));
    }
  };

  const byToken = form(
    async ({ token }) => {
      signIn = await post(CONNECTIONS, { ...target, token: token.trim() });
      element.close();
    },
    field(
      "Personal access token",
      h("input", { name: "token", type: "password", required: true, autocomplete: "off" }),
    ),
    h(
      "p.muted",
      "It needs access to contents and pull requests. Hangar checks it with GitHub, and never shows it again. ",
      externalLink(`${me.github.url}/settings/tokens`, "Make a token"),
    ),
    h("div.row.end", h("button.primary", "Connect with token")),
  );

  const element = dialog(`Connect ${title}`, () =>
    me.github.hasApp
      ? [device, h("details", h("summary.muted", "Use a token instead"), byToken)]
      : [
          byToken,
          h("p.muted", "To sign in with a device code instead, set ", h("code", "gateway.github.oauthClientId"), "."),
        ],
  );
  element.addEventListener("close", () => {
    closed.abort();
    cancel();
    refresh();
  });
  if (me.github.hasApp) byDevice();
}

/** @param {SignIn} signIn */
function instructions({ userCode, verificationUri }) {
  const code = h("code", userCode);
  return [
    h("p", "Enter this code at ", externalLink(verificationUri, verificationUri), "."),
    h("div.command.device", code, copyButton(code)),
    h("p.loading", "Waiting for GitHub…"),
  ];
}
