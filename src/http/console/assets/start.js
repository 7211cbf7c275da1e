// The first-run page: what a first turn needs, whether each part is there, and the turn itself.

import { get, problemOf, repeat, url } from "./api.js";
import { badge, button, copyButton, fill, h, page, problemBox, whenChanged } from "./dom.js";
import { icon } from "./icons.js";
import { newSessionForm } from "./new-session.js";

const WAYS_TO_A_MODEL = [
  ["With a Copilot subscription", "COPILOT_GITHUB_TOKEN=$(gh auth token) hangar serve"],
  ["With a model server of your own", "hangar serve --model-url http://127.0.0.1:11434 --model llama3.2"],
];

/** @param {Visit} visit */
export function startPage(visit) {
  const { me, signal } = visit;
  const [runtime, model] = [step("Runtime"), step("Model")];
  const [github, prompt] = [step("GitHub, if you want pull requests"), step("Your first prompt")];
  const agent = me.agents[0];

  const checkModel = async () => {
    const ready = h("p", "Turns go to ", h("code", agent.model), ".");
    if (!me.may.read) return model.show(true, ready);
    /** @type {Page<Offer>} */
    const offers = await get(url("v1/providers", { agent: agent.id }), signal);
    const offer = offers.items.find(({ id }) => agent.model.startsWith(`${id}/`));
    // Not every model server can list its models.
    if (offer && (!offer.error || offer.error.code === "PROVIDER_ERROR")) return model.show(true, ready);
    model.show(false, [
      offer?.error &&
        problemBox(offer.error.code === "COPILOT_AUTH_MISSING" ? { ...offer.error, hint: "" } : offer.error),
      h("p", "Start Hangar again in one of these ways, then reload this page. You stay signed in."),
      WAYS_TO_A_MODEL.map(([when, command]) => {
        const code = h("code", command);
        return h("div.field", h("span", when), h("div.command", code, copyButton(code)));
      }),
      h("div.row", button("Check again", checkModel)),
    ]);
  };

  // The runtime may still be installing, and the model cannot be asked without it.
  const installed = new AbortController();
  const showObstacle = whenChanged(runtime.body);
  repeat(2000, AbortSignal.any([signal, installed.signal]), async () => {
    const obstacle = await get("readyz", signal).then(() => null, problemOf);
    if (obstacle) return showObstacle(obstacle, () => problemBox(obstacle));
    installed.abort();
    runtime.show(true, h("p", "The Copilot runtime is installed and ready."));
    if (agent) await checkModel().catch((error) => model.show(false, problemBox(problemOf(error))));
  });

  get(url("v1/github/status", { agent: agent?.id }), signal).then(
    (/** @type {GithubStatus} */ { effective: { login, problem, state } }) =>
      login && !problem
        ? github.show(true, h("p", "Agents act on GitHub as ", h("strong", login), "."))
        : github.show(false, h("div.row", badge(state), h("a.button", { href: "#/github" }, "Connect GitHub"))),
    (error) => github.show(false, problemBox(problemOf(error))),
  );
  prompt.show(false, newSessionForm(visit));

  const steps = [runtime, model, github, prompt].map(({ element }) => element);
  return page("Welcome to Hangar", "Give an agent a task, watch it work, and turn the result into a pull request.", [
    h("ol.steps", steps),
  ]);
}

/** @param {string} title */
function step(title) {
  const [mark, body] = [h("span.mark"), h("div.stack", h("p.loading", "Checking…"))];
  const element = h("li", mark, h("div.stack", h("h2", title), body));
  const show = (/** @type {boolean} */ isDone, /** @type {Child} */ content) => {
    fill(mark, isDone && [icon("check"), h("span.unseen", "Done")]);
    fill(body, content);
  };
  return { element, body, show };
}
