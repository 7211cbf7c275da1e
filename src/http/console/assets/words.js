// How states, times and amounts are put to a reader.

/** @type {Record<Exclude<Tone, "plain">, string>} */
const TONES = {
  good: "completed succeeded success connected native open published approved allowed answered healthy",
  bad: "failed failure error timed_out denied closed changes_requested reconnect_required configured_unavailable stopped",
  warn: "waiting needs_confirmation interrupted unverified rate_limited restarting action_required unknown",
  busy: "running queued pending in_progress",
  done: "merged",
};

/** @type {Record<string, string>} */
const LABELS = {
  waiting: "Needs a person",
  missing: "Not connected",
  native: "Connected",
  configured_unavailable: "Unavailable",
};

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A problem's detail starts in lower case, unless it starts with a name. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z]+ /, capital);

/** @param {string} state @returns {[string, Tone]} */
export function stateOf(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.split(" ").includes(state))?.[0] ?? "plain";
  return [
    Object.hasOwn(LABELS, state) ? LABELS[state] : capital(state.replaceAll("_", " ")),
    /** @type {Tone} */ (tone),
  ];
}

/** @param {string} at */
export function ago(at) {
  const minutes = (Date.parse(at) - Date.now()) / 60_000;
  const words = new Intl.RelativeTimeFormat("en");
  if (Math.abs(minutes) < 1) return minutes > 0.1 ? "in under a minute" : "just now";
  if (Math.abs(minutes) < 60) return words.format(Math.round(minutes), "minute");
  if (Math.abs(minutes) < 24 * 60) return words.format(Math.round(minutes / 60), "hour");
  return words.format(Math.round(minutes / (24 * 60)), "day");
}

export const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

/** @param {number} amount @param {string} noun */
export const count = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {Usage} usage */
export function spent({ inputTokens, outputTokens, costUsd, premiumRequests }) {
  const parts = [`${short(inputTokens)} tokens in`, `${short(outputTokens)} out`];
  if (costUsd) parts.push(`$${costUsd.toFixed(costUsd < 0.1 ? 4 : 2)}`);
  if (premiumRequests) parts.push(count(premiumRequests, "premium request"));
  return parts.join(" · ");
}

/** @param {string | null} label */
export const titled = (label) => label?.trim().split("\n")[0] || "Untitled session";

/** Spells out the characters that would hide or reorder part of a command or a file's name. @param {string} text */
export function revealed(text) {
  const spell = (/** @type {string} */ character) => `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase()}⟩`;
  return text.replace(/\r(?!\n)|(?![\r\n\t])[\p{Cc}\p{Cf}]/gu, spell);
}
