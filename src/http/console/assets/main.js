// The frame around every page, and which page an address means.

import { actorsPage } from "./actors.js";
import { get, hasKey, problemOf, repeat, signIn, signOut } from "./api.js";
import { button, empty, fill, h, iconButton, problemBox, toast } from "./dom.js";
import { githubPage } from "./github.js";
import { icon } from "./icons.js";
import { inbox, inboxPage } from "./inbox.js";
import { offerPreviews } from "./previews.js";
import { sessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { signInPage } from "./sign-in.js";
import { startPage } from "./start.js";

const PLACES = /** @type {const} */ ([
  { path: "sessions", label: "Sessions", symbol: "chat", needs: "see", show: sessionsPage },
  { path: "approvals", label: "Inbox", symbol: "inbox", needs: "see", show: inboxPage },
  { path: "github", label: "GitHub", symbol: "branch", needs: "see", show: githubPage },
  { path: "actors", label: "System", symbol: "pulse", needs: "monitor", show: actorsPage },
  { path: "start", label: "Get started", symbol: "flag", needs: "write", show: startPage },
]);

let signedIn = new AbortController();

async function begin() {
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  const link = /^#\/sign-in\/(\w+)/.exec(location.hash)?.[1];
  if (link) history.replaceState(null, "", "#/");
  try {
    /** @type {Me | undefined} */
    const me = hasKey() ? await get("console/api/me").catch(unlessSignedOut) : undefined;
    if (me) {
      frame(me, signal);
      // Someone else's link must not quietly swap the account into which this person types their work and tokens.
      if (link) toast(`You are already signed in as ${me.name}. Sign out first to use another account's link.`);
    } else if (link) {
      await signIn({ link }).then(begin, (error) => fill(document.body, signInPage(begin, problemOf(error))));
    } else {
      fill(document.body, signInPage(begin));
    }
  } catch (error) {
    fill(document.body, h("main.gate", h("div.card.stack", problemBox(problemOf(error)), button("Try again", begin))));
  }
}

/** @param {unknown} error */
function unlessSignedOut(error) {
  if (hasKey()) throw error;
}

/** @param {Me} me @param {AbortSignal} signal */
function frame(me, signal) {
  const places = PLACES.filter(({ needs }) => me.may[needs]);
  const waiting = h("span.count");
  const links = places.map(({ path, label, symbol }) =>
    h("a", { href: `#/${path}` }, icon(symbol), h("span", label), path === "approvals" && waiting),
  );
  const main = h("main", { tabindex: -1 });
  const brand = h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Hangar");
  const person = h("div.person", h("strong.clipped", me.name), h("span.muted", me.role));
  const controls = [
    iconButton("theme", "Switch light and dark", switchTheme),
    iconButton("leave", "Sign out", signOut),
  ];
  const side = h("aside.side", brand, h("nav", { "aria-label": "Main" }, links), h("div.account", person, controls));
  const skip = button("Skip to content", () => main.focus(), { class: "skip" });
  fill(document.body, h("div.frame", skip, side, main));
  addEventListener("signed-out", begin, { signal });

  let visit = new AbortController();
  const route = () => {
    visit.abort();
    visit = new AbortController();
    for (const open of document.querySelectorAll("dialog")) open.close();
    const [address, search] = location.hash.slice(2).split("?");
    const [path, id] = (address || places[0]?.path || "").split("/");
    if (path === "sign-in") return;
    const context = { me, signal: AbortSignal.any([signal, visit.signal]), query: new URLSearchParams(search) };
    const place = places.find((place) => place.path === path);
    for (const link of links) link.ariaCurrent = link.hash === `#/${path}` ? "page" : null;
    if (!place) fill(main, empty("search", "Nothing is here", "The address is wrong, or your role does not reach it."));
    else fill(main, path === "sessions" && id ? sessionPage(context, encodeURIComponent(id)) : place.show(context));
    main.scrollTop = 0;
    main.focus();
    offerPreviews(context);
  };
  addEventListener("hashchange", route, { signal });
  route();

  if (!me.may.see) return;
  inbox.watch(signal, (items) => fill(waiting, items.length > 0 && String(items.length)));
  repeat(3000, signal, inbox.refresh);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (dataset.theme || preferred) === "dark" ? "light" : "dark";
  // Switching back to the system's choice follows the system again.
  dataset.theme = chosen === preferred ? "" : chosen;
  localStorage.setItem("hangar.theme", dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem("hangar.theme") ?? "";
addEventListener("hashchange", () => location.hash.startsWith("#/sign-in/") && begin());
addEventListener("storage", ({ key }) => key === "hangar.key" && begin());
begin();
