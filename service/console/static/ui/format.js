// Formatting of numbers, times and URL fragments.

/** Returns `value` formatted for the browser's locale. */
export const formatNumber = (value) => value.toLocaleString();

/** Returns `value` followed by `noun`, pluralized unless `value` is 1. */
export const formatCount = (value, noun) =>
  `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Returns `fraction` as a percentage, never rounded to 0% or 100%: 0.998 is ">99%". */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  if (fraction >= 0.995 && fraction < 1) return ">99%";
  return `${Math.round(fraction * 100)}%`;
}

/** Returns `time` as a local date and time. */
export const formatDateTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Returns the ISO `date` of a chart point as a day and month. */
export const formatDay = ({ date }) =>
  new Date(date).toLocaleDateString([], { day: "numeric", month: "short", timeZone: "UTC" });

/** Returns `text` in typographic quotation marks. */
export const quoteText = (text) => `“${text}”`;

/** Returns `text` in lower case and without accents or underscores, for a search. */
export const normalizeSearchText = (text) =>
  (text ?? "").normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ");

/** Returns the URL fragment for the path segments `parts`. */
export const buildHash = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** Returns `name` as a label: "ask_again" becomes "Ask again". */
export const formatIdentifier = (name) =>
  name[0].toUpperCase() + name.slice(1).replace(/[_.]/g, " ");

export const ACTIONS = {
  offer: { label: "Offered", tone: "plain", meaning: "The caller is asked to choose." },
  route: { label: "Sent straight on", tone: "good", meaning: "Sure enough to skip the question." },
  reject: { label: "Rejected", tone: "warn", meaning: "No destination is offered." },
  no_speech: { label: "No speech", tone: "warn", meaning: "No words were heard." },
};

/** Display metadata for each rejection reason. */
export const REJECTION_REASONS = {
  off_topic: { label: "Off topic", tone: "warn", meaning: "No destination seems to fit." },
  vague: { label: "Too vague", tone: "warn", meaning: "The caller has not said what they want." },
  person: { label: "Wanted a person", tone: "plain", meaning: "No destination is offered." },
  emergency: { label: "Emergency", tone: "warn", meaning: "A life may be in danger." },
  closed: { label: "Closed", tone: "warn", meaning: "What they want is closed or paused." },
  unsure: { label: "Unsure", tone: "warn", meaning: "The request was not understood well enough." },
};

/** Returns {label, tone, meaning} for a call's `reason`, or else its `action`. */
export const describeDecision = ({ action, reason }) =>
  REJECTION_REASONS[reason] ?? ACTIONS[action];

/** Returns the Unix `timeMs` as the value of a datetime-local input: local time without a zone. */
export const formatLocalTime = (timeMs) =>
  new Date(timeMs - new Date(timeMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
