// Publishing a session's work, and its pull request: checks, reviews and landing.

import { coalesced, creator, get, post, problemOf, repeat, url } from "./api.js";
import {
  badge,
  button,
  confirmThen,
  dialog,
  externalLink,
  field,
  form,
  h,
  iconButton,
  problemBox,
  whenChanged,
} from "./dom.js";
import { icon } from "./icons.js";
import { stateOf, titled } from "./words.js";

/** @type {Record<string, string>} */
const STEPS = {
  freeze: "Waiting for the turn to end",
  check: "Checking the changes",
  commit: "Committing",
  push: "Pushing",
  pull_request: "Opening the pull request",
};

/** @param {Visit} visit @param {() => Promise<void>} refresh */
export function publishingPane({ me, signal }, refresh) {
  const [offer, progress, pull] = [h("div.row"), h("div"), h("div")];
  const [showOffer, showProgress, showPull] = [offer, progress, pull].map(whenChanged);
  let pullShown = new AbortController();
  /** @type {SessionView} */
  let latest;
  return {
    element: h("div.stack", offer, progress, pull),
    /** @param {SessionView} view */
    show(view) {
      latest = view;
      const { publication, published, may } = view;
      showOffer([may.publish, Boolean(published)], () => [
        (may.publish || published) && h("h2.grow", "Pull request"),
        may.publish &&
          button([icon("pull"), published ? "Publish again" : "Publish PR"], () => ask(latest, refresh), {
            class: published ? null : "primary",
          }),
      ]);
      showProgress(
        publication,
        () => publication && publication.status !== "published" && underWay(publication, me, may.write),
      );
      showPull([published?.id, may.land], () => {
        pullShown.abort();
        pullShown = new AbortController();
        return published && pullCard(published, may.land, AbortSignal.any([signal, pullShown.signal]));
      });
    },
  };
}

/** @param {SessionView} view @param {() => Promise<void>} refresh */
async function ask({ session, published, may }, refresh) {
  /** @type {GithubStatus} */
  const { effective, personal } = await get(url("v1/github/status", { agent: session.agent }));
  /** @param {string} value @param {string} name @param {Identity | null} identity @param {boolean} isAllowed */
  const account = (value, name, identity, isAllowed) => {
    const state = identity && !isAllowed ? "Not for your role" : stateOf(identity?.state ?? "missing")[0];
    const input = h("input", {
      type: "radio",
      name: "account",
      value,
      checked: value === "shared",
      disabled: !isAllowed,
    });
    const who = isAllowed && identity?.login && !identity.problem ? identity.login : state;
    return h("label.choice.card", input, h("strong.grow", name), h("span.muted", who));
  };
  const create = creator();
  dialog("Publish a draft pull request", (close) =>
    form(
      async (values) => {
        await create(`v1/sessions/${session.id}/publications`, values);
        close();
        await refresh();
      },
      field("Title", h("input", { name: "title", required: true, value: published?.title ?? titled(session.label) })),
      field("Description", h("textarea", { name: "body", rows: 4 })),
      h(
        "fieldset.stack.tight",
        h("legend", "Publish as"),
        account("shared", "Shared account", effective, true),
        account("personal", "My GitHub", personal, may.publishPersonally),
      ),
      h(
        "p.muted",
        "This pushes ",
        h("code", session.workspace.branch),
        " and opens a draft, or updates the open one. It merges nothing.",
      ),
      h("div.row.end", button("Cancel", close), h("button.primary", "Publish")),
    ),
  );
}

/** @param {Publication} publication @param {Me} me @param {boolean} mayWrite */
function underWay({ id, status, step, title, account, requestedBy, error }, me, mayWrite) {
  const act = (/** @type {string} */ action) => () => post(`v1/publications/${id}/${action}`);
  const isHeld = status === "needs_confirmation";
  return h(
    "div.card.stack",
    { role: "status" },
    h("div.row", h("strong.grow", title), badge(status)),
    step && !isHeld && h("p.loading", STEPS[step]),
    error && problemBox(error),
    h(
      "div.row",
      isHeld &&
        account === "personal" &&
        requestedBy === me.id &&
        button("Confirm", act("confirm"), { class: "primary" }),
      mayWrite && (isHeld || status === "queued") && button("Cancel", act("cancel")),
    ),
  );
}

/** @param {Publication} publication @param {boolean} mayLand @param {AbortSignal} signal */
function pullCard({ id, title, login, pullRequest }, mayLand, signal) {
  const live = h("div.stack");
  const link = externalLink(pullRequest?.url, `#${pullRequest?.number} ${title}`);
  const card = h("div.card.stack", h("div", h("strong", link), h("p.muted", `Published as ${login}`)), live);
  if (!mayLand) return card;

  const [show, ended] = [whenChanged(live), new AbortController()];
  const inspect = coalesced(() =>
    get(`v1/publications/${id}/pull-request`, signal).then(
      (/** @type {Inspection} */ pull) => {
        if (pull.state !== "open") ended.abort();
        show(pull, () => inspection(id, pull, inspect));
      },
      (error) => show(problemOf(error), () => [problemBox(problemOf(error)), button("Try again", inspect)]),
    ),
  );
  repeat(30_000, AbortSignal.any([signal, ended.signal]), inspect);
  return card;
}

/** @param {string} id @param {Inspection} pull @param {() => Promise<void>} inspect */
function inspection(id, { state, draft, headCommit, mergeable, checks, reviews }, inspect) {
  // Each action names the commit that is on the screen, so that nobody lands what they have not seen.
  const land = (/** @type {string} */ action, /** @type {object} */ how = {}) =>
    post(`v1/publications/${id}/${action}`, { expectedHeadCommit: headCommit, ...how }).finally(inspect);
  const commit = () => h("code", headCommit.slice(0, 7));
  const merge = () => {
    const methods = { squash: "Squash and merge", merge: "Make a merge commit", rebase: "Rebase and merge" };
    const options = Object.entries(methods).map(([value, label]) => h("option", { value }, label));
    const choice = [
      h("p", "This merges ", commit(), " on GitHub."),
      field("Method", h("select", { name: "mergeMethod" }, options)),
    ];
    confirmThen("Merge the pull request?", choice, "Merge", (how) => land("merge", how));
  };
  const close = () =>
    confirmThen("Close the pull request?", h("p", "Its branch and this session stay."), "Close it", () =>
      land("close"),
    );
  const verdict = (/** @type {string} */ name, /** @type {string} */ state) =>
    h("li.row", h("span.grow", name), badge(state));
  const isOpen = state === "open";
  return [
    h(
      "div.row",
      badge(isOpen && draft ? "draft" : state),
      commit(),
      h("span.grow.bad", isOpen && mergeable === false && "Has conflicts"),
      iconButton("refresh", "Refresh the pull request", inspect),
    ),
    h(
      "ul.verdicts",
      checks?.map(({ name, state }) => verdict(name, state)),
      reviews?.map(({ login, state }) => verdict(`Review by ${login}`, state)),
    ),
    !checks?.length && h("p.muted", checks ? "No checks have reported." : "The shared account may not read checks."),
    isOpen &&
      h(
        "div.row",
        draft
          ? button("Mark ready", () => land("ready"), { class: "primary" })
          : button("Merge…", merge, { class: "primary" }),
        button("Close…", close),
      ),
  ];
}
