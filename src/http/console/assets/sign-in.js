// The page for a browser that is not signed in.

import { signIn } from "./api.js";
import { field, form, h, problemBox } from "./dom.js";

/** @param {() => Promise<void>} proceed @param {Problem} [refusal] Why a link did not work. */
export function signInPage(proceed, refusal) {
  document.title = "Sign in · Hangar";
  const token = h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  token.pattern = "\\s*[ -~]+\\s*";
  requestAnimationFrame(() => token.focus());
  const submit = () => signIn({ token: token.value.trim() }).then(proceed);
  return h(
    "main.gate",
    h(
      "div.card.stack",
      h("img", { src: "console/icon.svg", alt: "" }),
      h("h1", "Sign in to Hangar"),
      refusal && problemBox(refusal),
      form(submit, field("Your Hangar token", token), h("button.primary", "Sign in")),
      h("p.muted", "On Hangar's own machine, ", h("code", "hangar console"), " prints a link that needs no token."),
    ),
  );
}
