// Calls to Hangar, and its streams of events. Paths are relative, so a proxy may serve it all under a prefix.

const KEY = "hangar.key";

/** A problem document, thrown. */
export class Failure extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/** @param {unknown} error @returns {Problem} */
export function problemOf(error) {
  return error instanceof Failure ? error.problem : { title: "Something went wrong", detail: String(error) };
}

export const hasKey = () => localStorage.getItem(KEY) !== null;

/** @param {string} path @param {RequestInit} init */
async function exchange(path, init) {
  const response = await fetch(path, init).catch(() => {
    const hint = "Check that it is running, and that you are online.";
    throw new Failure({ title: "Hangar cannot be reached", detail: "the request got no answer", hint });
  });
  if (response.ok) return response;
  const unexplained = { status: response.status, title: "The request failed", detail: `status ${response.status}` };
  throw new Failure(await response.json().catch(() => unexplained));
}

/** @param {string} method @param {string} path @param {object} [body] @param {RequestInit} [init] */
export async function request(method, path, body, init = {}) {
  const key = localStorage.getItem(KEY) ?? "";
  const headers = { "x-hangar-key": key, "content-type": "application/json", ...init.headers };
  try {
    return await exchange(path, { ...init, method, headers, body: body && JSON.stringify(body) });
  } catch (error) {
    if (problemOf(error).code === "UNAUTHORIZED" && key === localStorage.getItem(KEY)) forgetKey();
    throw error;
  }
}

/** @param {string} path @param {AbortSignal} [signal] */
export const get = async (path, signal) => (await request("GET", path, undefined, { signal })).json();

/** @param {string} path @param {object} body */
export const post = async (path, body = {}) => (await request("POST", path, body)).json();

/** Makes POSTs that are safe to send again: until one succeeds, the same body goes with the same key. */
export function creator() {
  let last = { sent: "", key: "" };
  return async (/** @type {string} */ path, /** @type {object} */ body) => {
    const sent = path + JSON.stringify(body);
    if (sent !== last.sent) last = { sent, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const created = await (await request("POST", path, body, { headers: { "idempotency-key": last.key } })).json();
    last = { sent: "", key: "" };
    return created;
  };
}

/** A path with a query, less the parameters that have no value. @param {string} path @param {object} parameters */
export function url(path, parameters) {
  return `${path}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""))}`;
}

/** @param {{token: string} | {link: string}} proof */
export async function signIn(proof) {
  const response = await ("token" in proof
    ? exchange("console/api/sign-in", { method: "POST", headers: { authorization: `Bearer ${proof.token}` } })
    : exchange("console/api/links/redeem", { method: "POST", headers: { "x-hangar-link": proof.link } }));
  localStorage.setItem(KEY, (await response.json()).key);
}

export async function signOut() {
  await request("POST", "console/api/sign-out");
  sessionStorage.clear();
  forgetKey();
}

function forgetKey() {
  localStorage.removeItem(KEY);
  dispatchEvent(new Event("signed-out"));
}

/** @param {Response} response @returns {AsyncGenerator<{name: string, id: number, data: EventData}>} */
export async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const frames = (unfinished + chunk.value).split("\n\n");
    unfinished = frames.pop() ?? "";
    for (const lines of frames.map((frame) => frame.split("\n"))) {
      const field = (/** @type {string} */ name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      const name = field("event: ");
      if (name) yield { name, id: Number(field("id: ") ?? 0), data: JSON.parse(field("data: ") ?? "{}") };
    }
  }
}

/**
 * Runs a task again and again until `signal` aborts. It rests while the tab is hidden, since a browser has only six
 * connections for all of its tabs. A failure is the task's to show.
 * @param {number} pause @param {AbortSignal} signal @param {(whileShown: AbortSignal) => Promise<unknown>} task
 */
export async function repeat(pause, signal, task) {
  while (!signal.aborted) {
    const round = new AbortController();
    const whileShown = AbortSignal.any([signal, round.signal]);
    document.addEventListener("visibilitychange", () => round.abort(), { signal: whileShown });
    if (!document.hidden) await task(whileShown).catch(() => {});
    await new Promise((resume) => {
      whileShown.addEventListener("abort", resume);
      setTimeout(resume, whileShown.aborted ? 0 : pause);
    });
    round.abort();
  }
}

/** Never runs the task twice at once. Calls made while it runs share one more run. @param {() => Promise<void>} task */
export function coalesced(task) {
  let running = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return running;
    isQueued = true;
    const run = () => {
      isQueued = false;
      return task();
    };
    running = running.then(run, run);
    return running;
  };
}
