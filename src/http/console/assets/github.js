// GitHub connections: whom agents act as, shown apart from each scope that can be connected.

import { get, problemOf, request, url } from "./api.js";
import { connect } from "./connecting.js";
import { badge, button, complain, confirmThen, field, fill, h, loaded, page, problemBox, time } from "./dom.js";

const SOURCES = {
  agent: "From this agent's override.",
  system: "From System GitHub.",
  native: "From Hangar's own environment or gh login, since nothing is connected for agents.",
  personal: "From your own connection.",
};
const KINDS = { oauth: "Device sign-in", token: "Access token", environment: "Environment variable", gh: "gh login" };

/** @param {Visit} visit */
export function githubPage({ me, signal }) {
  const [effective, scopes, override] = [h("div.stack", h("p.loading", "Checking…")), h("div.pair"), h("div")];
  const agents = () => me.agents.map(({ id }) => h("option", id));
  // Looking at one agent and editing another are separate choices.
  const [viewed, edited] = [
    h("select", { onchange: () => refresh() }, agents()),
    h("select", { onchange: () => refresh() }, agents()),
  ];
  const statusOf = (/** @type {string} */ agent) => get(url("v1/github/status", { agent }), signal);

  const refresh = async () => {
    try {
      const [shown, agent] = [viewed.value, edited.value];
      const asked = statusOf(shown);
      /** @type {GithubStatus[]} */
      const [status, ofEdited] = await Promise.all([asked, agent === shown ? asked : statusOf(agent)]);
      if (shown !== viewed.value || agent !== edited.value) return;
      const { state, source } = status.effective;
      const advice = "Agents have no GitHub account. They can open public repositories, and cannot publish.";
      fill(
        effective,
        state === "missing"
          ? [badge(state), h("p.muted", advice)]
          : [identity(status.effective), h("p.muted", SOURCES[source])],
      );
      fill(
        scopes,
        card(
          "My GitHub",
          "Yours alone. It serves only the publications for which you choose it, and never an agent's commands.",
          { scope: "personal" },
          status.personal,
        ),
        card(
          "System GitHub",
          "Shared. Every agent without an override clones, runs commands and publishes with it.",
          { scope: "system" },
          status.system,
        ),
      );
      fill(
        override,
        card(
          `Override for ${agent}`,
          "It replaces System GitHub for this agent, completely.",
          { scope: "agent", agent },
          ofEdited.agent,
        ),
      );
    } catch (error) {
      fill(effective, problemBox(problemOf(error)));
    }
  };

  /** @param {string} title @param {string} purpose @param {ConnectionTarget} target @param {Identity | null} current */
  const card = (title, purpose, target, current) => {
    const disconnect = () =>
      confirmThen(
        `Disconnect ${title}?`,
        h("p", "Hangar forgets the credential. Nothing is revoked at GitHub."),
        "Disconnect",
        () => request("DELETE", url("v1/github/connections", target)).then(refresh),
      );
    const isHealthy = current?.state === "connected";
    const verb = isHealthy ? "Change account" : current ? "Reconnect" : "Connect";
    const controls = [
      button(verb, () => connect(me, title, target, refresh), { class: isHealthy ? null : "primary" }),
      current && button("Disconnect", disconnect),
    ];
    const mayEdit = target.scope === "personal" ? me.may.write : me.may.administer;
    return h(
      "section.card.stack",
      { "aria-label": title },
      h("div", h("h2", title), h("p.muted", purpose)),
      h("div.stack.grow", current ? identity(current) : badge("missing")),
      mayEdit ? h("div.row", controls) : h("p.muted", "Your role cannot change this."),
    );
  };
  refresh();

  const heading = h("div.row", h("h2.grow", "Agents act as"), me.agents.length > 1 && field("For the agent", viewed));
  return page("GitHub", "The accounts through which Hangar reaches GitHub.", [
    h("section.card.stack.effective", { "aria-label": "Effective identity" }, heading, effective),
    scopes,
    loaded(credit),
    h(
      "details",
      h("summary.muted", "Advanced: agent overrides"),
      h("div.stack", field("Agent to edit", edited), override),
    ),
  ]);
}

/** @param {Identity} it */
function identity({ state, host, kind, login, expiresAt, refreshable, scopes, author, profileId, problem }) {
  /** @type {[string, Child][]} */
  const facts = [
    ["Credential", kind && KINDS[kind]],
    ["Expires", expiresAt && [time(expiresAt), refreshable ? ", renewed automatically" : ", and cannot be renewed"]],
    ["Scopes", scopes.join(", ")],
    ["Commits as", author && `${author.name} <${author.email}>`],
    ["Profile", profileId],
  ];
  const hasEnded = state === "reconnect_required";
  const account = login && [
    h("span.avatar", { "aria-hidden": "true" }, login.charAt(0)),
    h("div.grow", h("strong", login), h("p.muted", host)),
  ];
  return [
    h("div.row", account, badge(state)),
    // The hint names a command, and here there is a button. An ended connection's details are of no more use.
    problem && problemBox(hasEnded ? { ...problem, hint: "" } : problem),
    !hasEnded && h("dl.details", ...facts.map(([name, value]) => value && [h("dt", name), h("dd", value)])),
  ];
}

async function credit() {
  const box = h("input", { type: "checkbox", checked: (await get("v1/me/credit")).coAuthor });
  box.addEventListener("change", () =>
    request("PUT", "v1/me/credit", { coAuthor: box.checked }).catch((error) => {
      box.checked = !box.checked;
      complain(error);
    }),
  );
  return h("label.choice", box, "Credit My GitHub as a co-author of the work that I prompt");
}
